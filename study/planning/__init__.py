"""Which trials a study has, and which of them runs next."""
