import pytest

from ausculta.core.errors import InputError
from ausculta.corpus.sources import list_impulse_response_files, list_noise_files
from tests.corpus.trees import write_text_file


def create_empty_files(root, *names):
    for name in names:
        write_text_file(root, name, "")
    return root


def list_stems(paths):
    return [path.stem for path in paths]


def test_generic_directory_lists_all_visible_audio_files(tmp_path):
    create_empty_files(tmp_path, "b.flac", "speech/a.WAV", "README.txt", "._b.flac")
    assert list_stems(list_noise_files(tmp_path)) == list_stems(list_impulse_response_files(tmp_path)) == ["b", "a"]


@pytest.mark.parametrize("subdirectory", ["", "musan", "musan/noise"])
def test_musan_lists_only_the_noise_directory(tmp_path, subdirectory):
    create_empty_files(
        tmp_path / "musan", "noise/free-sound/n.wav", "noise/free-sound/LICENSE", "music/fma/m.wav", "speech/x/s.wav"
    )
    assert list_stems(list_noise_files(tmp_path / subdirectory)) == ["n"]


@pytest.mark.parametrize("has_rir_list", [True, False])
@pytest.mark.parametrize("subdirectory", ["", "RIRS_NOISES/real_rirs_isotropic_noises"])
def test_openslr_28_responses_and_noises_are_separated(tmp_path, subdirectory, has_rir_list):
    real_rir_directory = "RIRS_NOISES/real_rirs_isotropic_noises"
    responses = ["RVB2014_type1_rir_largeroom1_far_angla", "air_type1_air_binaural_booth_0_1"]
    create_empty_files(
        tmp_path / real_rir_directory, *(f"{name}.wav" for name in responses), "RVB2014_type1_noise_largeroom1_1.wav"
    )
    create_empty_files(
        tmp_path / "RIRS_NOISES", "simulated_rirs/smallroom/Room001/Room001-00001.wav", "pointsource_noises/point.wav"
    )
    write_text_file(tmp_path, "RIRS_NOISES/simulated_rirs/smallroom/rir_list", "--rir-id 1 Room001/Room001-00001.wav\n")
    if has_rir_list:
        write_text_file(
            tmp_path,
            f"{real_rir_directory}/rir_list",
            "".join(f"--rir-id 1 --room-id r {real_rir_directory}/{name}.wav\n" for name in responses),
        )
    assert list_stems(list_impulse_response_files(tmp_path / subdirectory)) == responses
    assert (
        list_stems(list_noise_files(tmp_path / subdirectory))
        == ["point", "RVB2014_type1_noise_largeroom1_1"][bool(subdirectory) :]
    )


@pytest.mark.parametrize(
    ("list_files", "parameter"), [(list_noise_files, "`noise="), (list_impulse_response_files, "`rooms=")]
)
@pytest.mark.parametrize("subdirectory", ["", "missing"])
def test_empty_or_missing_directory_error_names_its_parameter(tmp_path, list_files, parameter, subdirectory):
    with pytest.raises(InputError, match=parameter):
        list_files(tmp_path / subdirectory)
