"""`msnb site`: notebooks as a folder of static files, in which Python runs in the reader's browser.

On the teacher's machine:

building.py     the whole of it, with JupyterLite's part
contents.py     which notebooks and data files go in
downloads.py    what comes from elsewhere, as pins.py lists it
packages.py     the wheels that the browser's Python can load, and Pyodide's index of them
licences.py     the notice that goes with all that
folders.py      putting a finished site in the place of the old one

In the browser:

front.html          goes into the site's front page, and opens the first notebook
start.mjs           starts Pyodide and Graphviz
kernel.py           what is changed in JupyterLite's kernel
importing.py        fetches a package when it is first imported
no_matplotlib.py    stands in for Matplotlib, in a site that lacks it
"""


class SiteError(Exception):
    """Why no site was built, in words for whoever asked for it."""
