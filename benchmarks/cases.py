"""These have moved to tests/cases.py."""

from tests.cases import matrix as matrix
