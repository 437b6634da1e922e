"""`trimtab snapshot`."""

from trimtab.cli import inputs, output
from trimtab.cli.options import REACHING, Config, Json, Storage, with_setting_flags
from trimtab.config.override import Override


@with_setting_flags(*REACHING)
def snapshot(
    overrides: list[Override], config: Config = None, storage: Storage = False, as_json: Json = False
) -> None:
    observed = inputs.cluster(config, None, overrides, storage=storage).observe_to_save()
    output.warn(observed.all_warnings)
    output.show_json(observed)
