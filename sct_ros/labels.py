"""Class names that have a meaning of their own."""

BACKGROUND = "background"  # the class of all that is no road user
UNKNOWN = "unknown"  # a cluster that could not be judged, or that scored too low
NO_TRUTH = ""  # in place of a true class, where nothing is annotated

STANDARD = (BACKGROUND, "car", "van", "truck", "pedestrian", "cyclist")  # of the shipped LiDAR models, by class id
PEOPLE = ("pedestrian", "cyclist")
