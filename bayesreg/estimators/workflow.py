"""What every fit offers beyond fitting and predicting."""


class Workflow:
    """Methods shared by all the estimators."""
