"""The HTML report: what it shows of a run, as data, and the page that draws it."""
