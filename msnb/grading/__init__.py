"""`msnb grade`: runs students' notebooks with the teacher's checks.

`notebooks` reads them, `plans` merges a student's cells with the checks, `running` has a `worker` process run
that plan, and `reports` makes the tables.
"""
