"""How much of MindSpore's API msnb has, for docs/api.md.

    PYTHON scripts/coverage_of_names.py

with a PYTHON that has MindSpore records its public names again, in mindspore_names.txt.
"""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

NAMES = Path(__file__).with_name("mindspore_names.txt")
NAMESPACES = """ops Tensor numpy mint mint.linalg mint.special mint.distributed mint.nn mint.nn.functional
mint.optim experimental.optim experimental.optim.lr_scheduler nn common.initializer train amp dataset
dataset.vision dataset.transforms numpy.fft scipy.fft scipy.linalg scipy.optimize""".split()

# Why a name is left out. The first pattern that fits the whole name decides.
REASONS = {
    "Ascend's own kernels, and tools to build kernels": """
        .*(flash|fusion|fused_infer|ring)_attention.* PagedAttention.* (moe|nsa)_.* NPU.* .*RegOp kernel
        ms_kernel .*info_register CustomOpBuilder add_(layer|rms)_norm all_gather_matmul matmul_reduce_scatter
        lightning_indexer multi_scale_deformable_attn_function rotated_iou ApplyRotaryPosEmb ReshapeAndCache
        Dynamic(GRUV2|RNN) BasicLSTMCell GroupTopk Dropout(Do|Gen)Mask GetNext.* BatchToSpaceNDV2
        tensordump TensorDump DumpGradient FusedWeightScaleApplyMomentum stop_gradient_
        NeighborExchange.* (AllGather|AlltoAll|ReduceScatter)VC? all_to_all_v_c BatchISendIRecv
        OptTFTWrapper TrainFaultTolerance AdaSum.*""",
    "Parameter servers and deployment": """
        Pu(ll|sh) Map(CacheIdx|Uniform) SubAndFilter make_map_parameter TCPStore export_split_mindir
        get_ckpt_path_with_strategy restore_group_info_list DatasetCache OBSMindDataset""",
    "The insides of MindSpore's compiler and runtime": """
        J SliceGetItem add_flags array_reduce augassign_.* distribute embed env_get environ_.* ref_to_embed
        geswitch GeSwitch [Mm]erge get_vm_impl_fn hastype typeof is_dynamic_sequence_element_unknown
        is_tensor_bool_cond iter_converter ms_(has)?next make_row_tensor_inner prim_arg_register reshape_
        recompute_block tensor_operator_registry CopyWithSlice DataType DtypeToEnum PyExecute Reusing
        UpdateState SelectView LogSoftmaxExt assign_value_cpp delta_seed .*item_index_info index
        index_of_parent_ init init_f(inished|lag) is_init param_info parent_tensor_ symbolic_shape
        virtual_flag set_(cast_dtype|device_address|init_flag|param_info) VirtualDataset.*
        set_comm_ops_inplace hooks remove_hook""",
    "A tensor's raw memory, which only the [view rules](language.md#views) may share": """
        data_ptr delete_ offload.* set_ (untyped_)?storage""",
}
NOT_YET = "Not written yet"


def record():
    mindspore, lines = importlib.import_module("mindspore"), []
    for namespace in NAMESPACES:
        owner = (
            mindspore.Tensor if namespace == "Tensor" else importlib.import_module(f"mindspore.{namespace}")
        )
        names = {name for name in getattr(owner, "__all__", ()) or dir(owner) if not name.startswith("_")}
        things = {name: getattr(owner, name) for name in names if hasattr(owner, name)}
        names = sorted(name for name, thing in things.items() if not inspect.ismodule(thing))
        if namespace == "ops":
            classes = [name for name in names if inspect.isclass(things[name])]
            lines += [f"ops classes: {' '.join(classes)}"]
            namespace, names = "ops functions", [name for name in names if name not in classes]
        lines.append(f"{namespace}: {' '.join(names)}")
    about = f"The public names of MindSpore {mindspore.__version__}, as {Path(__file__).name} records them."
    NAMES.write_text("\n\n".join(textwrap.fill(line, 120) for line in [about, *lines]) + "\n")


def has(namespace, name):
    """Whether a script finds it under `msnb run`."""
    from msnb import Tensor, compat

    if namespace == "Tensor":
        return hasattr(Tensor, name)
    try:
        compat.find(f"mindspore.{namespace.split()[0]}", name)
    except AttributeError:
        return False
    return True


def reason_for(name):
    fitting = (
        reason for reason, patterns in REASONS.items() if re.fullmatch("|".join(patterns.split()), name)
    )
    return next(fitting, NOT_YET)


def coverage():
    """For each namespace: how many names MindSpore has, and those that msnb lacks, each with the reason."""
    found = {}
    for paragraph in NAMES.read_text().split("\n\n")[1:]:
        namespace, _, names = paragraph.partition(":")
        lacking = {name: reason_for(name) for name in names.split() if not has(namespace, name)}
        found[namespace] = len(names.split()), lacking
    return found


if __name__ == "__main__":
    record()
