"""Event files, dataset folders, tonic datasets, encodings and filters."""

from oddspike.lazy import lazy_exports

# Resolved on first use, so that reading a file loads neither numba nor tonic.
_MODULES = {
    "dataset": ["EventDataset"],
    "encodings": ["to_frames", "to_last_times", "to_time_surfaces", "to_voxel_grid"],
    "filters": ["Denoiser", "denoise", "downscale", "drop_pixels", "resize", "resized"],
    "folder": ["DatasetFolder", "intervals_of"],
    "hot_pixels": ["hot_pixel_mask"],
    "labels": ["write_labels"],
    "one_class": ["one_class_folder"],
    "reading": ["EventFile", "open_events", "read"],
    "transforms": [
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
