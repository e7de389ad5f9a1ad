"""Keep a study in MLflow, and read it back. No other package knows MLflow.

Read `records` first, for what is stored. Then `store` reads a study, and `writer` writes one.
`connection` and `database` open a store, `views` lays out the charts of MLflow's UI, and `server`
starts that UI.

Import MLflow only inside `isolation.importing`, or it will start its telemetry.
"""
