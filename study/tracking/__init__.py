"""MLflow, behind a store. Import it only inside `isolation.importing`."""
