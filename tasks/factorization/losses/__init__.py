"""The built-in losses. `tasks.methods.catalogue` finds each by its decorator.

Read `m_estimators.py` first, whose losses are written just as a plugin's would be.
"""
