import pytest


def pytest_generate_tests(metafunc):
    """Every story runs on SQLite. Those with the marker `both_databases` run on PostgreSQL too."""
    if "database_url" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    on_postgresql = pytest.param("postgresql", marks=pytest.mark.postgresql)
    if marked("postgresql"):
        databases = [on_postgresql]
    elif marked("both_databases") or metafunc.config.getoption("all_on_postgresql"):
        databases = ["sqlite", on_postgresql]
    else:
        databases = ["sqlite"]
    metafunc.parametrize("database_url", databases, indirect=True)


@pytest.fixture
def database_url(request):
    return request.getfixturevalue("migrated_postgresql") if request.param == "postgresql" else None
