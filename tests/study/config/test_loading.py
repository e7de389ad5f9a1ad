import numpy as np
import pytest

from study import launch
from study.config.loading import load
from study.config.reading import SHIPPED
from study.planning.plan import expand
from tasks.conditions.conditions import Occlusion
from tasks.errors import InputError

CLEAN = "name: t\ndataset: [orl, usps]\nr: [10, 20]\ns_w: 0.001\nsearch:\n  trials: 3\n"


def plan_of(tmp_path, text, *overrides):
    path = tmp_path / "study.yaml"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return expand(load(path, overrides))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", "'.001'"),
        CLEAN.replace("orl", "ORL"),
        CLEAN.replace("[10, 20]", "[010, 20.0, 10]"),
        CLEAN + "algorithm: NMFsc\ns_h: None\n",
        CLEAN + "s_h:\n",
        "---\n# a comment\n" + CLEAN,
    ],
)
def test_a_config_as_people_save_it_gives_the_same_plan(tmp_path, text):
    grid = plan_of(tmp_path, text).grid
    assert grid == plan_of(tmp_path, CLEAN).grid
    assert [(p["dataset"], p["r"], p["s_w"]) for p in grid] == [
        (dataset, r, 0.001) for dataset in ("orl", "usps") for r in (10, 20)
    ]


@pytest.mark.parametrize("name", ["007", "no", "2024-01-01", "1.10", "<b>a_b&c%", "=1+1", "$x^$"])
def test_a_name_stays_as_typed(name):
    assert load("quick", [f"name={name}"]).settings.name == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datset: orl", "unknown key 'datset'; did you mean 'dataset'"),
        ("grid: [{sw: 0.5}]", "'sw'; did you mean 's_w'"),
        ("grid: [{distances: arc}]", "unknown key in a grid block 'distances'"),
        ("search: {trails: 3}", "search: unknown key 'trails'; did you mean 'trials'"),
        ("search: {trials: 0}", "search.trials should be greater than or equal to 1"),
        ("search: 20", "search: expected a mapping of trials"),
        ("r: 5\nr: 6", "line 2: the key 'r' is repeated"),
        ("grid:\n- {r: 5, r: 6}", "line 2: the key 'r' is repeated"),
        ("r: []", "the axis r is empty"),
        ("r:", "the axis r is empty"),
        ("dataset:", "the axis dataset is empty"),
        ("grid: []", "grid is empty"),
        ("distances: []", "distance is empty"),
        ("r: 0", "r must be a whole number from 1"),
        ("r: 2.5", "r must be a whole number"),
        ("r: true", "r must be a whole number"),
        ("r: [[1, 2]]", "r must be a whole number"),
        ("r: 1" + "0" * 400, "r must be a whole number"),
        ("s_w: 1.5", "s_w must be a number from 0 to 1, not 1.5"),
        ("s_w: nan", "s_w must be a number"),
        ("s_w: 0,5", "a fraction as 0.5"),
        ("algorithm: modnmf\ns_h: 7", "s_h must be a number"),
        ("s_w: {low: 0.9, high: 0.1}", "low must be below high"),
        ("s_w: {low: 0.1}", "s_w.high is missing"),
        ("s_w: {low: 0, high: 1, log: true}", "must start above 0"),
        ("seed: {low: 0, high: 9}", "seed can't be searched"),
        ("algorithm: nmfcs", "did you mean 'nmfsc'"),
        ("solver: gradiant", "did you mean 'gradient'"),
        ("dataset: usp", "did you mean 'usps'"),
        ("dataset: no/such/folder", "there is no file or folder"),
        ("dataset: ~photos", "there is no file or folder"),
        ("plugins: ~mine.py", "cannot read the plugin"),
        ("distances: [euclid]", "did you mean 'euclidean'"),
        ("s_w: {low: 0.1, high: 0.9}\nsearch: {objective: occluded/l1}", "search.objective"),
        ("occlusions: {'a&b': {}}", "can't be part of an MLflow metric's name"),
        ("occlusions: {clean: {}}", "always there"),
        ("occlusions: {a: {fill: blak}}", "occlusions.a: .*black"),
        ("name: ../up", "can't name the study's folder"),
        ("name: mlflow.db", "can't name the study's folder"),
        ("plugins: missing.py", "cannot read the plugin"),
        ("search:\n\ttrials: 3", "indent with spaces"),
        ("r:5", "a space after the colon"),
        ("", "key: value"),
        ("name: caf\xe9".encode("cp1252"), "save it as UTF-8"),
        ("r: &a [*a]", "more than 500,000 values"),
        ("r: !!python/name:os.system", "leave out the tag !!python"),
        ("r: !!bool x", "r must be a whole number"),
        ("r: !!timestamp x", "leave out the tag !!timestamp"),
        ("r: !!set {a}", "leave out the tag !!set"),
        ("train_occlusion: ocluded", "did you mean 'occluded'"),
        ("measures: [balansed]", "did you mean 'balanced'"),
        ("classifiers: [arc]", "unknown classifier"),
        ("occlusions: {a: {square: [0.2]}, a20: {}}", "two conditions are called 'a20'"),
        ("diffusion: {smothing: 1}", "did you mean 'diffusion.smoothing'"),
        ("#" * 1_000_001, "the limit for a config"),
        (f"r: {list(range(1, 1002))}\nseed: {list(range(1000))}", "1,001,000 trials"),
        ("s_w: {low: 0, high: 1}\nsearch: {trials: 1000000}", "1,000,001 trials"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_in_one_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as caught:
        plan_of(tmp_path, text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["papr"], "did you mean 'paper'"),
        (["mine.yaml"], "no config file"),
        (["r=1", "r=2"], "repeated"),
        (["quick", "r"], "expected KEY=VALUE"),
        (["r=[1,"], "r=[1,"),
        (["r=25,50"], "write a list as [1, 2]"),
    ],
)
def test_bad_arguments_exit_with_2_and_start_nothing(invoke, out, arguments, message):
    said = invoke(launch, *arguments, "--out", out, status=2)
    assert message in said
    assert said.count("\n") == 1
    assert not out.exists()


def test_an_override_replaces_the_axis_in_every_block():
    plan = expand(load("paper", ["s_w=0.3", "dataset=orl", "r=[5]"]))
    assert [(p["algorithm"], p["s_w"], p.get("s_h", "absent")) for p in plan.grid] == [
        *(("nmfsc", 0.3, s_h) for s_h in (0.1, 0.5, 0.9, None)),
        ("modnmf", 0.3, "absent"),
    ]


def test_a_dotted_override_keeps_its_neighbours():
    config = load("paper", ["occlusions.scarf={band: [0.6, 1]}", "search.batch=2"])
    assert config.occlusions == {
        "occluded": Occlusion.parse({}),
        "scarf": Occlusion.parse({"band": [0.6, 1]}),
    }
    assert (config.settings.search.batch, config.settings.search.trials) == (2, 20)


def test_an_axis_that_an_algorithm_lacks_makes_no_duplicates(tmp_path):
    plan = plan_of(tmp_path, "algorithm: [nmfsc, modnmf, pixels]\nr: [4, 8]\ns_h: [0.2, 0.4]")
    assert [p["algorithm"] for p in plan.grid] == ["nmfsc"] * 4 + ["modnmf"] * 2 + ["pixels"]


def test_a_path_is_relative_to_where_it_was_written(tmp_path, monkeypatch):
    for folder in ("photos", "here/photos"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    in_file = plan_of(tmp_path, "dataset: photos").config.sources["photos"]
    typed = plan_of(tmp_path, "dataset: orl", "dataset=photos").config.sources["photos"]
    assert (in_file.path, typed.path) == (tmp_path / "photos", tmp_path / "here" / "photos")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_dry_run_of_each_shipped_study_starts_nothing(invoke, out, name, data_dir):
    copies = {"yaleb": "CroppedYale.zip", "coil20": "COIL20.mat", "eth80": "ETH-80.zip"}
    trials = {"quick": 39, "paper": 270, "coil20": 9 * 10 * 4, "eth80": 10 * 4}
    own = [f"dataset.path={data_dir / copies[name]}"] if name in copies else []
    said = invoke(launch, name, *own, "--dry-run", "--out", out)
    assert f"{name}: {trials.get(name) or len(expand(load(name, own))):,} trial" in said
    assert not out.exists()


def test_the_paper_has_270_trials_a_seed():
    assert len(expand(load("paper", ["seed=[0, 1]"]))) == 540


CLASHING = """
from tasks import Number, distance

@distance("near", tol=Number(0, 9, default=5), p=Number(1, 2, default=1))
def near(test, train, tol, p): ...

@distance("far", p=Number(1, 9, default=3))
def far(test, train, p): ...
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"tol": None, "near.tol": 5, "near.p": 1, "far.p": 3}),
        ("tol: 0.01\np: 2", {"tol": 0.01, "near.tol": 5, "near.p": 2, "far.p": 2}),
        ("near: {tol: 7}\nfar.p: 8", {"tol": None, "near.tol": 7, "near.p": 1, "far.p": 8}),
        ("algorithm: pca\ntol: 7", {"tol": 7}),
    ],
)
def test_methods_with_a_parameter_of_one_name_each_keep_their_own(tmp_path, text, expected):
    (tmp_path / "mine.py").write_text(CLASHING)
    [point] = plan_of(tmp_path, f"plugins: mine.py\ndistances: [near, far]\n{text}").grid
    assert {axis: point[axis] for axis in expected} == expected


@pytest.mark.parametrize(
    ("given", "column", "measures"),
    [
        ("null", "val/occluded/euclidean", ()),
        ("rr/clean/arc", "val/clean/arc", ()),
        ("Balanced/occluded/arc", "val_balanced/occluded/arc", ("balanced",)),
        ("nmi/clean", "val_nmi/clean/kmeans", ("nmi",)),
    ],
)
def test_any_measure_can_be_the_objective(given, column, measures):
    config = load("quick", [f"search.objective={given}"])
    assert (config.objective.metric.name, config.measures) == (column, measures)


def test_a_sweep_stands_for_its_levels_as_training_damage(tmp_path):
    text = "occlusions: {block: {square: [0.2, 0.4]}}\ntrain_occlusion: [clean, block]"
    damage = [point["train_occlusion"] for point in plan_of(tmp_path, text).grid]
    assert damage == ["clean", "block20", "block40"]


def test_a_dict_gives_the_plan_of_the_same_yaml(tmp_path):
    config = {"name": "t", "dataset": ("orl", "usps"), "r": np.arange(10, 21, 10), "s_w": 1e-3}
    assert expand(load(config)).grid == plan_of(tmp_path, CLEAN).grid


def test_a_key_of_the_dataset_goes_inside_each_bare_name():
    config = load("paper", ["dataset=[orl, digits]", "dataset.train_per_class=5"])
    assert [source.train_per_class for source in config.sources.values()] == [5, 5]


def test_a_study_with_no_test_images_is_judged_by_its_fit():
    config = load({"dataset": {"path": "digits", "test_share": 0}, "measures": ["nmi"]})
    assert config.objective.metric.objective == "nmi/train/kmeans"
