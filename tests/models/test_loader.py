import weakref
from concurrent.futures import ThreadPoolExecutor

from ausculta.models.loader import ModelCache


class Model:
    pass


def test_least_recently_used_key_is_evicted():
    cache, built_keys = ModelCache(capacity=2), []
    for key in "abacab":
        cache.load_model(key, lambda key=key: built_keys.append(key))
    assert built_keys == list("abcb")


def test_variants_count_as_one_key():
    cache = ModelCache(capacity=1)
    float32_model = cache.load_model("a", Model, variant="float32")
    assert cache.load_model("a", Model, variant="bfloat16") is not float32_model
    assert cache.load_model("a", Model, variant="float32") is float32_model


def test_evicted_model_is_freed_before_the_next_is_built():
    cache = ModelCache(capacity=1)
    reference = weakref.ref(cache.load_model("a", Model))
    assert cache.load_model("b", lambda: reference() is None)


def test_threads_share_one_model():
    cache = ModelCache()
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(lambda _: cache.load_model("a", Model), range(16)))) == 1
