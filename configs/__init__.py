"""The studies that come with nmf-study, as YAML files. Read `quick.yaml` first."""
