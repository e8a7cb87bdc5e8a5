"""The feature protection registry, and pipelines of one or two protections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ausculta.core.errors import InputError
from ausculta.core.registry import Registry
from ausculta.protect.base import (
    AUDIO_PROTECTIONS,
    AudioProtection,
    create_audio_protection,
    create_from_settings,
    get_capabilities,
    get_setting_fields,
    get_settings,
    validate_protection_plugin,
)
from ausculta.protect.features.protector import FeatureProtection

DEFAULT_FEATURE_METHOD = "timing"
FEATURE_PROTECTIONS: Registry[type[FeatureProtection]] = Registry(
    "feature_protections",
    "ausculta.protect.features",
    {
        "timing": "timing:Timing",
        "adversarial": "adversarial:Adversarial",
        "shuffle-random": "shuffle:ShuffleRandom",
        "shuffle-shap": "shuffle:ShuffleByShap",
        "shuffle-mi-label": "shuffle:ShuffleByLabel",
        "shuffle-mi-prosody": "shuffle:ShuffleByProsody",
    },
    validate_protection_plugin,
)


def create_feature_protection(name: str, settings: Mapping[str, object] | None = None) -> FeatureProtection:
    """Create the feature protection `name`. Raises `InputError` for an unknown name or invalid `settings`."""
    if name not in FEATURE_PROTECTIONS:
        raise InputError(f"There is no feature method {name!r}. Choose from: {', '.join(FEATURE_PROTECTIONS)}.")
    return create_from_settings(FEATURE_PROTECTIONS[name], settings or {})


@dataclass(frozen=True)
class ProtectionPipeline:
    """An audio protection, a feature protection, or an audio protection followed by a feature protection."""

    audio_protection: AudioProtection | None = None
    feature_protection: FeatureProtection | None = None

    @classmethod
    def from_names(
        cls, names: list[str], settings: Mapping[str, object] | None = None, device: str = "auto"
    ) -> "ProtectionPipeline":
        """Create the pipeline of the protections `names`.

        Each of `settings` is passed to the feature protection if it has that setting, else to the audio protection.

        Raises:
            InputError: If a name is unknown or ambiguous, the sequence is unsupported, or `settings` is invalid.
        """
        audio_registry = AUDIO_PROTECTIONS
        if ambiguous_names := [name for name in names if name in audio_registry and name in FEATURE_PROTECTIONS]:
            raise InputError(
                f"The name {ambiguous_names[0]!r} is registered in both {audio_registry.group} and "
                f"{FEATURE_PROTECTIONS.group}. Rename the entry point, or uninstall its package."
            )
        if unknown_names := [name for name in names if name not in audio_registry and name not in FEATURE_PROTECTIONS]:
            raise InputError(
                f"There is no method {unknown_names[0]!r}. "
                f"Choose from: {', '.join([*audio_registry, *FEATURE_PROTECTIONS])}."
            )
        if [name in audio_registry for name in names] not in ([True], [False], [True, False]):
            raise InputError(
                f"{' and '.join(names)} cannot be combined. Specify one audio protection, then one feature protection."
            )
        remaining_settings = dict(settings or {})
        if names[-1] in audio_registry:
            return cls(create_audio_protection(names[0], remaining_settings, device=device))
        if len(names) == 1:
            return cls(None, create_feature_protection(names[0], remaining_settings))
        feature_setting_names = {
            setting_field.name for setting_field in get_setting_fields(FEATURE_PROTECTIONS[names[1]])
        }
        feature_settings = {
            name: remaining_settings.pop(name)
            for name in list(remaining_settings)
            if name.strip().replace("-", "_") in feature_setting_names
        }
        return cls(
            create_audio_protection(names[0], remaining_settings, device=device),
            create_feature_protection(names[1], feature_settings),
        )

    @classmethod
    def from_string(cls, text: str, device: str = "auto") -> "ProtectionPipeline":
        """Parse `SIGNAL+FEATURES:NAME=VALUE,NAME=VALUE`, in which the settings and either protection are optional."""
        names, _, settings_text = text.partition(":")
        pairs = [pair.partition("=") for pair in settings_text.split(",") if pair.strip()]
        return cls.from_names(
            [name.strip() for name in names.split("+")], {name: value for name, _, value in pairs}, device
        )

    @property
    def stages(self) -> list[Any]:
        """The protections, in order of application."""
        return [stage for stage in (self.audio_protection, self.feature_protection) if stage]

    @property
    def hides_words(self) -> bool:
        """Whether any stage declares `hides_words`."""
        return any(get_capabilities(stage).hides_words for stage in self.stages)

    @property
    def hides_voice(self) -> bool:
        """Whether any stage declares `hides_voice`."""
        return any(get_capabilities(stage).hides_voice for stage in self.stages)

    @property
    def names(self) -> list[str]:
        """The name of each stage."""
        return [stage.name for stage in self.stages]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of all stages, by name."""
        return {name: value for stage in self.stages for name, value in get_settings(stage).items()}

    @property
    def title(self) -> str:
        """The pipeline in the syntax of `from_string`, with only the settings that differ from their defaults."""
        defaults = {
            setting_field.name: setting_field.default
            for stage in self.stages
            for setting_field in get_setting_fields(stage)
        }
        changed_settings = ",".join(
            f"{name}={value}" for name, value in self.settings.items() if value != defaults[name]
        )
        return "+".join(self.names) + (f":{changed_settings}" if changed_settings else "")
