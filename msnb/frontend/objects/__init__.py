"""Python's own objects as the front end sees them: functions, scopes, and places that can change."""
