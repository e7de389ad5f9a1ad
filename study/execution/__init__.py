"""Run trials: in this process, or on Ray actors."""
