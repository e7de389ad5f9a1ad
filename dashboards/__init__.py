"""What a person sees: figures, tables, the report page and the MLflow chart layouts."""
