; What all native code shares: a check of its inputs, a way to notice an interrupt, and a pool of threads.
; It needs nothing of the operating system but what CPython exports, so it runs wherever Python does.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)

; One job runs at a time. A second caller does its tasks alone.
@busy = internal global i32 0, align 128
@kernel = internal global ptr null
@arguments = internal global ptr null
; The tasks that nobody has taken: the first in the low half, and one past the last in the high half.
@waiting = internal global i64 0, align 128
@finished = internal global i64 0, align 128
@sleepers = internal global i32 0, align 128
@waking = internal global i32 0
; Two locks that Python makes and holds. Workers sleep on the first. A wait on the second is a short nap.
@msnb_gate = global ptr null
@msnb_nap = global ptr null

; Whether each input is an array of the dtype, shape and strides that the code was made for.
; The table has the address of NumPy's array class and the size of an object's header; then for each input
; the address of its dtype, its rank, and the size and stride of each axis; and then 0.
%Array = type { ptr, i32, ptr, ptr, ptr, ptr, i32 }  ; data, rank, sizes, strides, base, dtype, flags

define i1 @msnb_fits(ptr %inputs, ptr %table) nounwind {
entry:
  %array_class = load ptr, ptr %table
  %header.at = getelementptr i64, ptr %table, i64 1
  %header = load i64, ptr %header.at
  %first_row = getelementptr i64, ptr %table, i64 2
  br label %next
next:
  %input.at = phi ptr [%inputs, %entry], [%next_input, %sizes]
  %row = phi ptr [%first_row, %entry], [%size.at, %sizes]
  %next_input = getelementptr ptr, ptr %input.at, i64 1
  %dtype = load ptr, ptr %row
  %is_end = icmp eq ptr %dtype, null
  br i1 %is_end, label %yes, label %class
class:
  %input = load ptr, ptr %input.at
  %fields = getelementptr i8, ptr %input, i64 %header
  %class.at = getelementptr ptr, ptr %fields, i64 -1
  %its_class = load ptr, ptr %class.at
  %is_array = icmp eq ptr %its_class, %array_class
  br i1 %is_array, label %array, label %no
array:
  %its = load %Array, ptr %fields
  %its_rank.32 = extractvalue %Array %its, 1
  %its_rank = zext i32 %its_rank.32 to i64
  %its_sizes = extractvalue %Array %its, 2
  %its_strides = extractvalue %Array %its, 3
  %its_dtype = extractvalue %Array %its, 5
  %rank.at = getelementptr i64, ptr %row, i64 1
  %rank = load i64, ptr %rank.at
  %first_size = getelementptr i64, ptr %row, i64 2
  %same_dtype = icmp eq ptr %its_dtype, %dtype
  %same_rank = icmp eq i64 %its_rank, %rank
  %same_kind = and i1 %same_dtype, %same_rank
  br i1 %same_kind, label %sizes, label %no
sizes:
  %axis = phi i64 [0, %array], [%next_axis, %one_size]
  %size.at = getelementptr [2 x i64], ptr %first_size, i64 %axis
  %has_more = icmp ult i64 %axis, %rank
  br i1 %has_more, label %one_size, label %next
one_size:
  %size = load i64, ptr %size.at
  %its_size.at = getelementptr i64, ptr %its_sizes, i64 %axis
  %its_size = load i64, ptr %its_size.at
  %next_axis = add i64 %axis, 1
  %same_size = icmp eq i64 %its_size, %size
  %stride.at = getelementptr i64, ptr %size.at, i64 1
  %stride = load i64, ptr %stride.at
  %its_stride.at = getelementptr i64, ptr %its_strides, i64 %axis
  %its_stride = load i64, ptr %its_stride.at
  %same_stride = icmp eq i64 %its_stride, %stride
  %never_steps = icmp eq i64 %size, 1
  %steps_alike = or i1 %same_stride, %never_steps
  %same_axis = and i1 %same_size, %steps_alike
  br i1 %same_axis, label %sizes, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; A call's state is two words: Python's thread state, and the work left until it next looks for an interrupt.
; This is true if there was one. Its exception is then raised when the call returns.
define i1 @msnb_spend(ptr %call, i64 %work) nounwind {
  %at = getelementptr i64, ptr %call, i64 1
  %before = load i64, ptr %at
  %left = sub i64 %before, %work
  store i64 %left, ptr %at
  %is_due = icmp slt i64 %left, 0
  br i1 %is_due, label %look, label %go_on
go_on:
  ret i1 false
look:
  store i64 50000000, ptr %at
  %thread = load ptr, ptr %call
  call void @PyEval_RestoreThread(ptr %thread)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %raised = icmp ne i32 %status, 0
  ret i1 %raised
}

; The caller takes tasks from the front and workers from the back, so each tends to keep the same part of
; the data in its cache from one kernel to the next. Gives -1 if none is left.
define internal i64 @take(i1 %from_front) nounwind {
  br label %try
try:
  %range = load atomic i64, ptr @waiting acquire, align 8
  %front = and i64 %range, 4294967295
  %back = lshr i64 %range, 32
  %has_some = icmp ult i64 %front, %back
  br i1 %has_some, label %claim, label %none
none:
  ret i64 -1
claim:
  %change = select i1 %from_front, i64 1, i64 -4294967296
  %rest = add i64 %range, %change
  %swap = cmpxchg ptr @waiting, i64 %range, i64 %rest acq_rel acquire
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %taken, label %try
taken:
  %last = sub i64 %back, 1
  %task = select i1 %from_front, i64 %front, i64 %last
  ret i64 %task
}

; Whoever starts a task wakes one sleeping worker, unless one is on its way already.
define internal void @wake_one() nounwind {
  %count = load atomic i32, ptr @sleepers monotonic, align 4
  %are_some = icmp sgt i32 %count, 0
  br i1 %are_some, label %try, label %done
try:
  %was = atomicrmw xchg ptr @waking, i32 1 acq_rel
  %is_first = icmp eq i32 %was, 0
  br i1 %is_first, label %wake, label %done
wake:
  atomicrmw sub ptr @sleepers, i32 1 acq_rel
  %gate = load ptr, ptr @msnb_gate
  call void @PyThread_release_lock(ptr %gate)
  br label %done
done:
  ret void
}

; A worker's whole life. Between jobs it spins for a fraction of a millisecond, and then sleeps.
; It has scratch memory of its own. The caller gives null, and so uses what is among the arguments.
define void @msnb_work(ptr %scratch) nounwind {
  br label %rested
rested:
  br label %look
look:
  %spins = phi i32 [0, %rested], [%more, %idle]
  %task = call i64 @take(i1 false)
  %has_task = icmp sge i64 %task, 0
  br i1 %has_task, label %work, label %idle
work:
  call void @wake_one()
  %kernel = load ptr, ptr @kernel
  %arguments = load ptr, ptr @arguments
  call void %kernel(ptr %arguments, i64 %task, ptr %scratch)
  atomicrmw add ptr @finished, i64 1 release
  br label %rested
idle:
  %more = add i32 %spins, 1
  %is_tired = icmp ugt i32 %more, 100000
  br i1 %is_tired, label %sleep, label %look
sleep:
  atomicrmw add ptr @sleepers, i32 1 acq_rel
  %gate = load ptr, ptr @msnb_gate
  call i32 @PyThread_acquire_lock(ptr %gate, i32 1)
  store atomic i32 0, ptr @waking release, align 4
  br label %rested
}

; Runs tasks 0 to count - 1 of a kernel. The caller works too, so a busy machine costs no more than the
; task that a worker has in hand. This is true if an interrupt came.
define i1 @msnb_run(ptr %call, ptr %kernel, ptr %arguments, i64 %count, i64 %work) nounwind {
entry:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %is_free = icmp eq i32 %was_busy, 0
  br i1 %is_free, label %publish, label %alone

alone:
  %own = phi i64 [0, %entry], [%next_own, %alone]
  call void %kernel(ptr %arguments, i64 %own, ptr null)
  %stop_alone = call i1 @msnb_spend(ptr %call, i64 %work)
  %next_own = add i64 %own, 1
  %was_last = icmp eq i64 %next_own, %count
  %ends = or i1 %stop_alone, %was_last
  br i1 %ends, label %done_alone, label %alone
done_alone:
  ret i1 %stop_alone

publish:
  store ptr %kernel, ptr @kernel
  store ptr %arguments, ptr @arguments
  store atomic i64 0, ptr @finished monotonic, align 8
  %range = shl i64 %count, 32
  store atomic i64 %range, ptr @waiting release, align 8
  br label %next
next:
  %left_to_others = phi i64 [%count, %publish], [%fewer, %taken], [%fewer, %perform]
  %stopped = phi i1 [false, %publish], [true, %taken], [%stop, %perform]
  %task = call i64 @take(i1 true)
  %has_task = icmp sge i64 %task, 0
  br i1 %has_task, label %taken, label %wait
taken:
  %fewer = sub i64 %left_to_others, 1
  br i1 %stopped, label %next, label %perform
perform:
  call void @wake_one()
  call void %kernel(ptr %arguments, i64 %task, ptr null)
  %stop = call i1 @msnb_spend(ptr %call, i64 %work)
  br label %next
wait:
  %spins = phi i64 [0, %next], [%more, %spin], [%more, %nap]
  %by_others = load atomic i64, ptr @finished acquire, align 8
  %is_over = icmp eq i64 %by_others, %left_to_others
  br i1 %is_over, label %over, label %spin
spin:
  %more = add i64 %spins, 1
  %is_long = icmp ugt i64 %more, 500000
  br i1 %is_long, label %nap, label %wait
nap:  ; the worker may be waiting for this very core
  %never = load ptr, ptr @msnb_nap
  call i32 @PyThread_acquire_lock_timed(ptr %never, i64 20, i32 0)
  br label %wait
over:
  store atomic i32 0, ptr @busy release, align 4
  ret i1 %stopped
}
