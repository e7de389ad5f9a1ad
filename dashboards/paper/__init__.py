"""The figures and claims of Soukup and Bajla (2008)."""
