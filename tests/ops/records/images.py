"""Resizing images, and reading them at given places."""

import numpy as np
from ops.records.kit import c, case, fixed, im, kg, record, seq, t, vol

ONE = im[:, :1]
record(
    "ops.interpolate",
    case(im, (3, 6)),
    case(im, (7, 3), mode="bilinear"),
    case(ONE, (3, 6), mode="bicubic"),
    case(ONE, (2, 3), mode="area"),
)
record(
    "functional.interpolate",
    case(im, scale_factor=2.0),
    case(seq, 4, mode="nearest-exact"),
    case(im, scale_factor=1.5, mode="bilinear"),
    case(seq, 10, mode="linear", align_corners=True),
    case(ONE, (3, 6), mode="bicubic"),
)
record("functional.upsample", case(ONE, (2, 5), mode="bicubic", align_corners=True))
record("ops.ResizeNearestNeighbor", case(ONE, size=(3, 7), align_corners=True), case(ONE, size=(3, 7)))
record("ops.ResizeNearestNeighborV2", case(ONE, (3, 7), half_pixel_centers=True))
record("ops.ResizeBilinearV2", case(ONE, (3, 7)), case(ONE, (3, 7), half_pixel_centers=True))
record("ops.ResizeBicubic", case(ONE, (3, 7)), case(ONE, (3, 6), align_corners=True))
record("ops.ResizeLinear1D", case(seq, (4,), coordinate_transformation_mode="half_pixel"))
record("ops.UpsampleNearest3D", case(vol, (2, 1, 5)))
record("ops.UpsampleTrilinear3D", case(vol, None, (0.5, 0.5, 1.5)))

GRID = np.sin(np.arange(24) ** 2.0 + 1).astype("f4") * 1.6
record(
    "ops.grid_sample",
    *(
        case(im, GRID.reshape(1, 3, 4, 2), *settings).via("functional.grid_sample")
        for settings in [
            ("bilinear", "zeros", False),
            ("bilinear", "reflection", True),
            ("nearest", "border", False),
            ("bicubic", "reflection", False),
        ]
    ),
    case(vol, GRID.reshape(1, 2, 2, 2, 3), "bilinear", "border", True),
)
record("ops.GridSampler2D", case(im, GRID.reshape(1, 3, 4, 2), padding_mode="reflection").value_only())
record(
    "ops.affine_grid",
    case(t.reshape(2, 2, 3), (2, 1, 2, 3)),
    case(t.reshape(1, 3, 4), (1, 1, 2, 2, 3), True),
)
BOXES = np.array([[0.1, 0.2, 0.8, 0.7], [1.2, 0.4, 0.15, 0.95]], "f4")
record(
    "ops.crop_and_resize",
    case(im.reshape(2, 5, 4, 1), BOXES, np.array([1, 0], "i4"), (3, 2), "bilinear", 7.0).rough(),
    case(fixed(im.reshape(2, 5, 4, 1)), fixed(BOXES), np.array([1, 0], "i4"), (1, 3), "nearest"),
)
REGIONS = fixed([[0, 1, 0.5, 5, 6], [0, -3, 2, 9.5, 3]])
record(
    "ops.ROIAlign",
    case(im, REGIONS, pooled_height=2, pooled_width=3, spatial_scale=0.5),
    case(
        im, REGIONS, pooled_height=1, pooled_width=2, spatial_scale=0.5, sample_num=3, roi_end_mode=0
    ).value_only(),
)
OFFSETS = np.sin(np.arange(96) ** 2.0 + 1).astype("f4").reshape(1, 24, 2, 2)
record(
    "ops.deformable_conv2d",
    case(im, kg.reshape(2, 2, 2, 2), OFFSETS, (2, 2), (1, 1, 3, 2), (1, 0, 0, 1), c, deformable_groups=2),
)
record(
    "ops.ResizeBilinear",
    case(np.float32([[[[0, 4]]]]), size=(1, 3), align_corners=True),
    like=lambda x, size, align_corners: np.linspace(x[..., 0], x[..., 1], 3, axis=-1),
)
