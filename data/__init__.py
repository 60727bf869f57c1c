"""Event files, dataset folders, tonic datasets, encodings and filters."""

from oddspike.lazy import lazy_exports

# Resolved on first use, so that reading a file loads neither numba nor tonic.
_MODULES = {
    "datasets.tonic_dataset": ["EventDataset"],
    "encoding.encodings": ["to_frames", "to_last_times", "to_time_surfaces", "to_voxel_grid"],
    "encoding.filters": ["Denoiser", "denoise", "downscale", "drop_pixels", "resize", "resized"],
    "datasets.folder": ["DatasetFolder", "intervals_of"],
    "encoding.hot_pixels": ["hot_pixel_mask"],
    "datasets.labels": ["write_labels"],
    "datasets.one_class": ["one_class_folder"],
    "reading": ["EventFile", "open_events", "read"],
    "encoding.transforms": [
        "Denoise",
        "Downscale",
        "DropPixels",
        "Resize",
        "ToFrames",
        "ToTimeSurfaces",
        "ToVoxelGrid",
    ],
    "writing": ["write"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
