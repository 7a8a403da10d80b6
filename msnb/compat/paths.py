"""MindSpore's 1.x and 2.x module paths, and where msnb has their names."""

from __future__ import annotations

import operator
import types
from collections.abc import Iterator
from typing import Any

import msnb
from msnb.ops import composite

# For each module of ours, the modules of MindSpore's whose names it has. `a:b,c` stands for a.b and a.c.
_MODULES = {
    "msnb": """
        common common:api,generator,jit_config,lazy_inline,mutable,no_inline,parameter,recompute,seed
        common:sparse_tensor,symbol,tensor graph graph:api,jit_config device_manager version
        parallel parallel:shard _extends""",
    "msnb.amp": "amp train:amp,loss_scale_manager",
    "msnb.communication": "communication communication:management,_comm_helper",
    "msnb.compat.boost": "boost boost:grad_accumulation",
    "msnb.compat.devices": "hal runtime device_context",
    "msnb.compat.log": "log",
    "msnb.context": "context parallel:_utils",
    "msnb.dataset": """
        dataset dataset:core,engine,samplers
        dataset.engine:datasets,datasets_text,datasets_user_defined,datasets_vision,iterators,samplers""",
    "msnb.dataset.config": "dataset.config dataset.core:config",
    "msnb.dataset.text": "dataset.text dataset.text:transforms,utils",
    "msnb.dataset.transforms": "dataset.transforms dataset.transforms:c_transforms,py_transforms,transforms",
    "msnb.dataset.vision": "dataset.vision dataset.vision:c_transforms,transforms,utils",
    "msnb.dataset.vision.py_transforms": "dataset.vision:py_transforms",
    "msnb.experimental": "experimental",
    "msnb.experimental.optim": """
        experimental.optim experimental.optim:adadelta,adagrad,adam,adamax,adamw,asgd,nadam,optimizer,radam
        experimental.optim:rmsprop,rprop,sgd""",
    "msnb.experimental.optim.lr_scheduler": "experimental.optim.lr_scheduler",
    "msnb.mint": "mint ops:functional_overload",
    "msnb.mint.distributed": "mint.distributed mint.distributed:distributed",
    "msnb.mint.linalg": "mint.linalg",
    "msnb.mint.special": "mint.special",
    "msnb.mint.nn": "mint.nn mint.nn:layer mint.nn.layer:activation,basic,conv,normalization,padding,pooling",
    "msnb.mint.optim": "mint.optim mint.optim:adam,adamw,sgd",
    "msnb.mint.nn.functional": "mint.nn.functional",
    "msnb.nn": """
        nn nn:cell,grad,layer,loss,optim,utils,wrap nn.loss:loss nn.grad:cell_grad nn.utils:init
        nn.layer:activation,basic,channel_shuffle,combined,container,conv,dense,embedding,image,math
        nn.layer:normalization,padding,pooling,rnn_cells,rnns,timedistributed,transformer
        nn.optim:ada_grad,adadelta,adafactor,adam,adamax,asgd,ftrl,lamb,lars,lazyadam,momentum,optimizer
        nn.optim:proximal_ada_grad,rmsprop,rprop,sgd
        nn.wrap:cell_wrapper,grad_reducer,loss_scale""",
    "msnb.nn.distributions": "nn:probability nn.probability:distribution",
    "msnb.nn.initializers": "common.initializer",
    "msnb.nn.optim.schedules": "nn:dynamic_lr,learning_rate_schedule",
    "msnb.numpy": "numpy numpy:array_creations,array_ops,logic_ops,math_ops",
    "msnb.numpy.fft": "numpy.fft",
    "msnb.ops": """
        ops ops:_grad,_grad_experimental,_primitive_cache,auto_generate,composite,deprecated,function
        ops:functional,operations,primitive,vm_impl_registry ops._grad:grad_base
        ops._grad_experimental:grad_base ops.auto_generate:gen_ops_def,gen_ops_prim
        ops.composite:base,clip_ops,math_ops,multitype_ops
        ops.composite.multitype_ops:add_impl,ones_like_impl,zeros_like_impl
        ops.function:array_func,clip_func,debug_func,fft_func,grad,image_func,linalg_func,math_func,nn_func
        ops.function:other_func,parameter_func,random_func,spectral_func,vmap_func
        ops.function.grad:grad_func
        ops.operations:_inner_ops,array_ops,comm_ops,control_ops,debug_ops,image_ops,inner_ops,linalg_ops
        ops.operations:manually_defined,math_ops,nn_ops,other_ops,random_ops,spectral_ops""",
    "msnb.scipy": "scipy",
    "msnb.scipy.fft": "scipy.fft",
    "msnb.scipy.linalg": "scipy.linalg",
    "msnb.scipy.optimize": "scipy.optimize scipy.optimize:line_search,linear_sum_assignment,minimize",
    "msnb.ops.validator": "_checkparam",
    "msnb.ir.dtypes": "dtype common.dtype",
    "msnb.train": """
        train train:callback,data_sink,dataset_helper,metrics,model,serialization,summary nn:metrics profiler
        train.callback:_callback,_checkpoint,_early_stop,_history,_loss_monitor,_time_monitor
        train.metrics:accuracy,error,fbeta,loss,metric,precision,recall,topk nn.metrics:accuracy,metric
        train.summary:summary_record train:_utils""",
}

ALSO_FUNCTIONS = """
    common:lazy_inline,mutable,no_inline,recompute,tensor ops:vm_impl_registry parallel:shard
    train:data_sink scipy.optimize:line_search,linear_sum_assignment,minimize"""
"""Importing one of these modules must not hide the function of the same name."""

_EXECUTOR = types.SimpleNamespace(compile=msnb.explain)

OTHER_NAMES: dict[str, dict[str, Any]] = {
    # Libraries choose between the spellings of 1.x and 2.x by the version, so it is that of the API.
    "mindspore": {"__version__": "2.10.0", "ms_function": msnb.jit, "ms_class": composite.jit_class},
    "mindspore.common.api": {"_executor": _EXECUTOR, "_cell_graph_executor": _EXECUTOR},
    "mindspore.ops.composite": {
        "add": operator.add,
        "ones_like": composite.ones_like_each,
        "zeros_like": composite.zeros_like_each,
    },
    "mindspore.ops.functional": {"print": composite.print_},
    "mindspore.ops.primitive": {"_primexpr": composite.constexpr},
}
"""What a module and those below it have besides: names that MindSpore has dropped, or uses for two things."""

ALSO_IN = {
    "msnb": "msnb.amp msnb.train",
    "msnb.dataset": "msnb.dataset.config",
    "msnb.nn": "msnb.amp msnb.train",
    "msnb.ops": "msnb.mint.distributed",
    "msnb.train": "msnb.amp",
}
"""MindSpore offers these modules' names in a second place, which msnb's layers do not allow."""


def paths_in(listed: str) -> Iterator[str]:
    for word in listed.split():
        parent, _, names = word.rpartition(":")
        for name in names.split(","):
            yield ".".join(filter(None, ("mindspore", parent, name)))


TARGETS = {"mindspore": "msnb"} | {
    path: ours for ours, listed in _MODULES.items() for path in paths_in(listed)
}
"""Our module for each path."""
