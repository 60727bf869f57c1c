import pytest

from oddspike.errors import OddspikeError
from oddspike.simulator import BUILT_IN, load_scenario, template


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_printed_scenario_loads_as_the_built_in_one(tmp_path, name):
    path = tmp_path / "my scène.toml"
    path.write_text(template(name), "utf-8-sig", newline="\r\n")
    assert load_scenario(path) == load_scenario(name.upper()) == load_scenario(load_scenario(name))


def test_overrides_and_extends_agree(tmp_path):
    path = tmp_path / "conveyor.toml"
    path.write_text('extends = "conveyor"\nspeed = 3\n[sensor]\npreset = "noisy"\n')
    by_text = load_scenario("conveyor", ["speed = 3", "sensor.preset=noisy"])
    assert by_text == load_scenario("conveyor", {"speed": 3, "sensor.preset": "noisy"})
    assert by_text == load_scenario(path) != load_scenario("conveyor")


def test_a_mesh_is_found_beside_its_scenario(tmp_path):
    (tmp_path / "a.obj").touch()
    (tmp_path / "s.toml").write_text('meshes.a = "a.obj"\nobjects.g.shapes = ["a"]')
    assert load_scenario(tmp_path / "s.toml").meshes == {"a": tmp_path / "a.obj"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("camera.widht=3", r"camera.widht: .*Did you mean 'width'"),
        ("sensr.preset=noisy", r"sensr: .*Did you mean 'sensor'"),
        ("sensor.preset=Noisy", r"sensor.preset: .*Did you mean 'noisy'"),
        ("objects.belt.translation.men=1", r"objects.belt.translation.men: .*Did you mean 'mean'"),
        ("objects.belt.classes.cube.wait=1", r"classes.cube.wait: .*Choose from: weight"),
        ("objects.belt.classes.cone.weight=1", r"objects.belt.classes: .*cube, sphere"),
        ("objects.belt.shapes=['cub']", r"objects.belt.shapes: .*Did you mean 'cube'"),
        ("objects.belt.shapes=cube", r"objects.belt.shapes: .*list"),
        ("objects.belt.count=[9,3]", r"objects.belt.count: give the lower value first"),
        ("objects.belt.count=2000", r"objects.belt.count: .*1024"),
        ("objects.belt.spread=[1,2]", r"objects.belt.spread: give one value, or a list of 3"),
        ("objects.belt.translation=5", r"objects.belt.translation: write this as a table"),
        ("objects.blet.count=3", r"Did you mean 'belt'"),
        ("anomalies.cross.trun_deg=3", r"anomalies.cross.trun_deg: .*Did you mean 'turn_deg'"),
        ("anomalies.fast.action=run", r"anomalies.fast.action: this does not apply"),
        ("anomalies.fast.outlier=rotatoin", r"Did you mean 'rotation'"),
        ("anomalies.fast.speed=1", r"anomalies.fast: say how the agent differs"),
        ('anomalies={"../x"={speed=2}}', r"name a kind with letters"),
        ("actions.a.keys=[{t_s=1,knee=3}]", r"actions.a.keys.knee: .*Did you mean 'knees'"),
        ("actions.a.keys=[{t_s=1},{t_s=1}]", r"each t_s must be later"),
        ("meshes.m=missing.obj", r"meshes.m: missing.obj is not a file"),
        ("camera.width=100000", r"camera.width: .*4096"),
        ("camera.fov_deg=nan", r"camera.fov_deg"),
        ("camera.position=0", r"cannot stand at its look_at"),
        ("dataset.train_s=1e9", r"at most 100000 clips"),
        ("seed.x=1", r"seed is a value"),
        ("camera.width", r"as in camera.width=346"),
    ],
)
def test_a_validation_error_names_its_key_and_cause(change, message):
    with pytest.raises(OddspikeError, match=message):
        load_scenario("conveyor", [change])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "add a group"),
        (b"speed = \n", "not valid TOML.*line 1"),
        ("speed = 1".encode("utf-16"), "UTF-8"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"#" * 2_000_000, "over 1 MB"),
        (b'extends = "plazza"', "Did you mean 'plaza'"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(OddspikeError, match=f"bad.toml.*{message}"):
        load_scenario(tmp_path / "bad.toml")
