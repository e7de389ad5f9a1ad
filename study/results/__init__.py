"""What a study found, read back from the store, and the one verdict on it.

Read `results.py` first: it has what users call. The verdict is built in these steps:

1. `ranked.py` gathers the trials into settings, and says which settings share a row.
2. `crossfit.py` chooses among a row's settings without scoring any on what chose it.
3. `contest.py` gives each row its fair value, and ranks the rows.
4. `verdict.py` names the winner, and tests its leads with `statistics.py`.
5. `comparing.py` lays the rows out as the table that the user asked for.

`judge.py` joins these steps for the report and the commands. `stored.py` reads one trial back.
"""
