"""What every app that imports turnsight needs, and what none does."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from turnsight.bundle.store import DEFAULT_BUNDLE, shipped

datas = [
    # From a wheel or a checkout, to where `shipped` looks: beside the package.
    (str(shipped(DEFAULT_BUNDLE).parent), "turnsight_models"),
    *collect_data_files("turnsight"),  # the reports' templates
    *copy_metadata("turnsight"),  # the licence
]

hiddenimports = collect_submodules("turnsight.readers.formats")  # the registry imports them by name

# Both would bring torch and its like along, wherever those are installed. This cuts only our own
# imports of them, so an app that uses one itself still gets it.
excludedimports = ["turnsight_export", "huggingface_hub"]
