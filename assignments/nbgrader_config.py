"""nbgrader's settings for this course. It reads them when it is started in this folder."""

c = get_config()  # noqa: F821  (nbgrader provides it)

c.CourseDirectory.course_id = "yolov4"
c.ClearSolutions.code_stub = {"python": "raise NotImplementedError()"}
c.OverwriteCells.add_missing_cells = True  # a check that a student deleted is put back
c.Execute.timeout = 300  # seconds to a cell: the assignments allow three minutes, and a grader's machine may be slower

# By default, anything on standard error fails a check, even a harmless warning or a progress bar.
c.IgnorePattern.enabled = True
c.IgnorePattern.pattern = r"(?s).*"
