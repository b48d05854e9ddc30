"""The movielens pipeline, through changes."""

from datetime import datetime
from decimal import Decimal

import pytest

from tests.support.project import TestProject

pytestmark = pytest.mark.extended
RATINGS = "userId,movieId,rating,timestamp\n"
TAGS = "userId,movieId,tag,timestamp\n"
FCT_RATINGS = "select * from movielens.fct_ratings order by user_id, movie_id"


@pytest.fixture
def movielens(tmp_path):
    project = TestProject(tmp_path, examples=True)
    movies = 'movieId,title,genres\n1,"Tide, The (1995) ",Crime|Drama\n2,2001 Lanterns,(no genres listed)\n'
    project.write("landing/movielens/movies.csv", movies)
    project.write("landing/movielens/links.csv", "movieId,imdbId,tmdbId\n1,0000311,\n")
    return project


def arrive(project, **files):
    for name, content in files.items():
        project.write(f"landing/movielens/{name}.csv", content)
    assert not project.load("movielens").failures
    report = project.build()
    assert not report.failures
    return report


def test_ratings_equal_their_full_refresh_whatever_arrives(movielens):
    settings = (movielens.root / "rowcall.yml").read_text()
    movielens.write(
        "rowcall.yml", settings.replace('"ratings*.csv"', '"ratings*.csv"\n        on_file_deleted: delete')
    )
    arrive(movielens)
    assert movielens.rows("select * from movielens.dim_movies order by movie_id") == [
        (1, "Tide, The (1995)", 1995, ["Crime", "Drama"], "0000311", None),
        (2, "2001 Lanterns", None, [], None, None),
    ]
    arrive(movielens, ratings=RATINGS + "1,1,4,100\n2,1,3,100\n", ratings_wrong=RATINGS + "2,1,1,300\n9,2,5,100\n")

    (movielens.root / "landing/movielens/ratings_wrong.csv").unlink()
    report = arrive(movielens, ratings_late=RATINGS + "3,2,2,5\n1,1,0.5,100\n2,1,5,50\n")
    assert set(report.built) == {"stg_movielens__ratings", "fct_ratings", "dim_users", "mart_movie_releases"}
    incremental = movielens.rows(FCT_RATINGS)
    assert [row[:4] for row in incremental] == [
        (1, 1, Decimal("0.5"), datetime(1970, 1, 1, 0, 1, 40)),
        (2, 1, Decimal("3"), datetime(1970, 1, 1, 0, 1, 40)),
        (3, 2, Decimal("2"), datetime(1970, 1, 1, 0, 0, 5)),
    ]
    movielens.build(full_refresh=True)
    assert movielens.rows(FCT_RATINGS) == incremental


@pytest.mark.slow
def test_a_deleted_tag_that_returns_has_one_closed_version_and_one_new(movielens):
    staying = TAGS + "3,1,quiet,10\n3,2,long,10\n"
    arrive(movielens, tags=staying + "1,1,007,10\n")
    for others in range(1, 4):
        arrive(movielens, tags=staying + "".join(f"2,1,tag {n},10\n" for n in range(others)))
    arrive(movielens, tags=staying + "1,1,007,10\n")
    versions = "select dbt_valid_to is null from history.snap_tags where tag = '007' order by dbt_valid_from"
    assert movielens.rows(versions) == [(False,), (True,)]
