"""The HTML report and the dashboard. Both render the same templates, with no outside assets."""
