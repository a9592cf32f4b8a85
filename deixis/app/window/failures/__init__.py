"""The Failures workspace: a run's scores and causes, and each case in its scene."""
