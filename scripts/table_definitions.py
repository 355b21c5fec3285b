"""The rows of each generated table, and how their cells come from the benchmarks' results."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmark_results import Case, NotMeasured, Results

# A counter's name, or a function of a case's counters.
Figure = str | Callable[[Case], float]
# A format string, or a function that formats.
Style = str | Callable[[float], str]
Cell = Callable[[Results], str]


class Table(NamedTuple):
    header: list[str]
    rows: dict[str, list[Cell]]  # By the text of the first column.


def values(cases: list[Case], figure: Figure) -> list[float]:
    try:
        return [case[figure] if isinstance(figure, str) else figure(case) for case in cases]
    except KeyError as error:
        raise NotMeasured(error) from error


def formatted(value: float, style: Style) -> str:
    return style.format(value) if isinstance(style, str) else style(value)


def cell(pattern: str, figure: Figure, style: Style, cases: int = 1) -> Cell:
    """The figure of the case that matches, or its range over several: at least `cases` of them."""

    def text(results: Results) -> str:
        found = values(results.matching(pattern, cases), figure)
        low, high = formatted(min(found), style), formatted(max(found), style)
        return low if low == high else f"{low} to {high}"

    return text


def blank(_: Results) -> str:
    return ""


def both_ways(pattern: str, figure: Figure, style: Style, cases: int = 1) -> list[Cell]:
    """Two cells, with "up" and "down" for the pattern's {}."""
    return [cell(pattern.format(way), figure, style, cases) for way in ("up", "down")]


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 20 else f"{ratio:.0f}×"


def two_digits(value: float) -> str:
    return f"{value:.1f}" if value < 10 else f"{value:.0f}"


def fine(value: float) -> str:
    return f"{value:.2f}" if value < 1.1 else f"{value:.1f}"


def duration(us: float) -> str:
    return f"{us:.0f} us" if us < 1000 else f"{two_digits(us / 1000)} ms"


def rate_of(method: str) -> Figure:
    return lambda case: case["GB/s"] / case[f"vs_{method}"]


def scaled(counter: str, factor: float) -> Figure:
    return lambda case: case[counter] * factor


def size_name(size: str) -> str:
    return size.replace(" ", "")


def rates(way: str, size: str) -> list[Cell]:
    case = f"copy/{way}/pageable/{size_name(size)}"
    cuda, ring, pinned = (cell(case, rate_of(method), "{:.1f}") for method in ("cuda", "ring", "pinned"))
    return [cuda, ring, cell(case, "GB/s", "**{:.1f}**"), pinned]


def against_ring(results: Results) -> str:
    cases = results.matching(r"copy/\w+/pageable/((256|512)KiB|\d+MiB|1GiB)", 18)
    return f"{statistics.geometric_mean(values(cases, 'vs_ring')):.2f}×"


def after_pause(group: str, way: str, memory: str, sizes: list[str]) -> list[Cell]:
    return [
        cell(f"{group}/{way}/{memory}/{size_name(size)}", "vs_cuda", fine) if size in sizes else blank
        for size in PAUSE_SIZES
    ]


def within_tolerance(us: float, vs_cuda: float) -> bool:
    return us <= 1.05 * us * vs_cuda + 1


def never_slower(pattern: str, cases: int) -> list[Cell]:
    def within(results: Results) -> str:
        found = results.matching(pattern, cases)
        count = sum(values(found, lambda case: within_tolerance(case["us"], case["vs_cuda"])))
        return f"{count} of {len(found)}"

    return [within, lambda results: f"{min(values(results.matching(pattern, cases), 'vs_cuda')):.2f}×"]


def condition(name: str) -> list[Cell]:
    """A case of conditions/ has the counters COPY:us, COPY:vs_cuda and COPY:mean_vs_cuda for each copy."""

    def each(case: Case, counter: str) -> list[float]:
        return [case[key.removesuffix("us") + counter] for key in case if key.endswith(":us")]

    return [
        cell(name, lambda case: sum(map(within_tolerance, each(case, "us"), each(case, "vs_cuda"))), "{}"),
        cell(name, lambda case: min(each(case, "vs_cuda")), "{:.2f}×"),
        cell(name, lambda case: min(each(case, "mean_vs_cuda")), "{:.2f}×"),
    ]


def percent(fraction: float) -> str:
    return two_digits(100 * fraction) + "%"


def accuracy(case: str) -> list[Cell]:
    return [cell(case, "count", "{}"), *(cell(case, key, percent) for key in SCORES.values())]


def time_of(case: str, method: str | None = None, style: str = "{}") -> Cell:
    """The case's own time, or that of a method that it was compared with."""
    return cell(
        re.escape(case),
        lambda counters: counters["us"] * (counters[f"vs_{method}"] if method else 1),
        lambda us: style.format(duration(us)),
    )


def best_way(results: Results, case: str, ways: str) -> Case:
    """The fastest among the matching ways to load or save a checkpoint."""
    return max(results.matching(f"checkpoints/{case}/({ways})"), key=lambda way: way["GB/s"])


def fastest(case: str, ways: str, figure: str = "GB/s", style: Style = "{:.1f}") -> Cell:
    return lambda results: formatted(best_way(results, case, ways)[figure], style)


def loads(ways: str, style: str = "{:.1f}") -> list[Cell]:
    return [fastest(case, ways, style=style) for case in ("cached", "small")]


def rate_against(case: str, ways: str) -> Cell:
    """xferplan's rate against that of the fastest of those ways."""

    def text(results: Results) -> str:
        ours, theirs = (best_way(results, case, it)["GB/s"] for it in ("xferplan", ways))
        return f"{ours / theirs:.0%}"

    return text


def quarter_of_whole(results: Results) -> str:
    quarter, whole = (best_way(results, "quarter", it) for it in ("xferplan, a quarter", "xferplan"))
    return f"{quarter['us'] / whole['us']:.2f}"


def framework(way: str, method: str) -> list[Cell]:
    style = "**{:.1f}**" if method.startswith("xferplan") else "{:.1f}"
    return [cell(f"python/{way}/{re.escape(method)}/{mib}MiB", "GB/s", style) for mib in (256, 1024)]


def framework_gain(way: str, method: str) -> list[Cell]:
    return [cell(f"python/{way}/{re.escape(method)}/{mib}MiB", "vs_first", times) for mib in (256, 1024)]


def time_against(method: str) -> Figure:
    return lambda case: 1 / case[f"vs_{method}"]


def reported_time(case: str) -> Cell:
    return cell(case, lambda counters: 1 / counters["vs_alone"] - 1, "{:+.0%}")


PAUSE_SIZES = ["256 KiB", "512 KiB", "1 MiB", "2 MiB", "4 MiB", "16 MiB", "64 MiB"]
SIZES = [*PAUSE_SIZES, "256 MiB", "1 GiB", "4 GiB"]
SMALL = "(256KiB|512KiB|[124]MiB)"
LARGE = "(16MiB|64MiB|256MiB|[14]GiB)"
HUGE = "(256MiB|1GiB)"
PIECES = r"\d+x(16KiB|64KiB|256KiB|1MiB)"
SET_UP = "set_up/(4MiB|64MiB|1GiB)"
UNCACHED = "file/up/uncached/1GiB"
PEERS = "(?!xferplan|a pinned|O_DIRECT).*"
PLAIN_IO = "(buffered|O_DIRECT).*"
COPY = "copy/up/pageable/1GiB"
MODEL = "arrays/model/up/24_layers"
UNCHANGED = "unchanged/PyTorch .cuda() 1024 MiB"
SCORES = {
    "Median error": "median_error",
    "95th percentile": "p95_error",
    "Mean regret": "mean_regret",
    "Worst regret": "max_regret",
}
UP_DOWN = ["Case", "Up", "Down"]
MEASURED = ["Case", "Measured"]

# One row a line reads better than the formatter's layout.
# fmt: off
TABLES = {
    "headline": Table(["Job", "The plain way", "The best alternative", "xferplan"], {
        "1 GiB up: `cudaMemcpy`, or a ring written by hand":
            [time_of(COPY, "cuda"), time_of(COPY, "ring"), time_of(COPY, style="**{}**")],
        "A cached checkpoint of 6 GB: safetensors, or the fastest of five loaders": [
            time_of("checkpoints/cached/safetensors"),
            fastest("cached", PEERS, "us", duration),
            time_of("checkpoints/cached/xferplan", style="**{}**")],
        'A model of 1.2 GB: `.to("cuda")`':
            [time_of(MODEL, "pytorch"), blank, time_of(MODEL, style="**{}**")],
        "An unchanged program: PyTorch's `.cuda()` of 1 GiB":
            [time_of(UNCHANGED, "alone"), blank, time_of(UNCHANGED, style="**{}**")],
    }),
    "contiguous": Table(
        ["Size", "Up: `cudaMemcpy`", "fixed ring", "xferplan", "pinned",
         "Down: `cudaMemcpy`", "fixed ring", "xferplan", "pinned"],
        {size: rates("up", size) + rates("down", size) for size in SIZES},
    ),
    "ratios": Table(UP_DOWN, {
        "256 MiB and more, against pinned":
            both_ways("copy/{}/pageable/(256MiB|[14]GiB)", "vs_pinned", "{:.0%}", 3),
        **{f"{size}, against pinned": both_ways("copy/{}/pageable/" + size_name(size), "vs_pinned", "{:.0%}")
           for size in ("64 MiB", "16 MiB", "4 MiB", "1 MiB")},
        "4 MiB, against `cudaMemcpy`": both_ways("copy/{}/pageable/4MiB", "vs_cuda", times),
        "1 MiB, against `cudaMemcpy`": both_ways("copy/{}/pageable/1MiB", "vs_cuda", times),
        "CPU seconds for each GB, 16 MiB and more":
            both_ways("copy/{}/pageable/" + LARGE, "xferplan_cpu_s/GB", "{:.2f}", 5),
        "the same, 256 KiB to 4 MiB":
            both_ways("copy/{}/pageable/" + SMALL, "xferplan_cpu_s/GB", "{:.1f}", 5),
        "the same for `cudaMemcpy`, 256 KiB and more":
            both_ways(f"copy/{{}}/pageable/({SMALL}|{LARGE})", "cuda_cpu_s/GB", "{:.2f}", 10),
    }),
    "other_memory": Table(MEASURED, {
        "pageable, 256 KiB to 1 GiB both ways: geometric mean against the fixed ring": [against_ring],
        "down into untouched pages, 256 MiB and 1 GiB, against `cudaMemcpy`":
            [cell("copy/down/untouched/" + HUGE, "vs_cuda", times, 2)],
        "the same, in GB/s": [cell("copy/down/untouched/" + HUGE, "GB/s", "{:.1f}", 2)],
        "up from a mapping of a cached file, 256 MiB and 1 GiB, against `cudaMemcpy`":
            [cell("copy/up/file-mapped/" + HUGE, "vs_cuda", times, 2)],
        "the same mapping, in GB/s": [cell("copy/up/file-mapped/" + HUGE, "GB/s", "{:.1f}", 2)],
        "a mapping of 16 and 64 MiB, against `cudaMemcpy`":
            [cell("copy/up/file-mapped/(16|64)MiB", "vs_cuda", times, 2)],
        "a mapping of 1 to 4 MiB, against `cudaMemcpy`":
            [cell("copy/up/file-mapped/[124]MiB", "vs_cuda", times, 3)],
    }),
    "after_a_pause": Table(["", *PAUSE_SIZES], {
        "`after_10ms/up`": after_pause("after_10ms", "up", "pageable", PAUSE_SIZES),
        "`after_10ms/down`": after_pause("after_10ms", "down", "pageable", PAUSE_SIZES),
        "`after_10ms/down/untouched`": after_pause("after_10ms", "down", "untouched", PAUSE_SIZES[2:5]),
        "`after_1s/up`": after_pause("after_1s", "up", "pageable", ["1 MiB", "4 MiB"]),
        "`after_1s/down`": after_pause("after_1s", "down", "pageable", ["1 MiB", "4 MiB"]),
    }),
    "polled": Table(UP_DOWN, {
        "`beside_full_gpu/`: what a revoked launch adds to a copy by the copy engine":
            both_ways("beside_full_gpu/{}/.*", "added_us", "{:.0f} us"),
        "`kernel_beside_copies/`: what polled copies add to the application's small kernel":
            both_ways("kernel_beside_copies/{}/.*", "added_us", "{:.0f} us"),
    }),
    "never_slower": Table(["Cases", "Within the tolerance", "The slowest, against CUDA's speed"], {
        "`copy/`: 1 B to 4 GiB, every kind of memory": never_slower("copy/.*", 70),
        "`copy/` under `taskset -c 0,1`: pageable, up to 256 MiB": never_slower("two_cpus:copy/.*", 24),
        "`after_10ms/`: pageable, pinned and untouched": never_slower("after_10ms/.*", 35),
        "`after_1s/`: pageable": never_slower("after_1s/.*", 6),
        "`batch/`": never_slower("batch/.*", 41),
        "`random_shape/`: random rectangles, volumes and batches": never_slower("random_shape/.*", 200),
    }),
    "conditions": Table(["Condition", "Medians within tolerance", "Slowest median", "Slowest mean"], {
        "`quiet`": condition("conditions/quiet"),
        "`full_gpu`: long kernels fill it": condition("conditions/full_gpu"),
        "`busy_cpus`: other work on every core": condition("conditions/busy_cpus"),
        "`four_processes` share the GPU and the CPUs": condition("conditions/four_processes"),
        "`hot`: the host buffer is in cache": condition("conditions/hot"),
        "`both_ways`: a copy runs the other way": condition("conditions/both_ways"),
        "`quiet` under `XFERPLAN_MAX_THREADS=2 taskset -c 0,1`": condition("two_threads:conditions/quiet"),
    }),
    "guest": Table(MEASURED, {
        "`guest/no_profile/`: 512 KiB to 2 MiB up, against `cudaMemcpy`":
            [cell("guest/no_profile/unprepared/.*", "vs_cuda", times, 3)],
        "the same after `prepare()`": [cell("guest/no_profile/prepared/.*", "vs_cuda", times, 3)],
        "`guest/steps/`, every core busy: an asynchronous 4 KiB into an idle stream, through a synchronize":
            [cell("guest/steps/busy_cpus/1", "us", duration)],
        "100 steps of a 10 us kernel and such an upload": [cell("guest/steps/busy_cpus/100", "us", duration)],
        "the same on one CPU": [cell("one_cpu:guest/steps/quiet/100", "us", duration)],
        "the same by `cudaMemcpyAsync`": [cell("guest/steps/busy_cpus/100", "cuda_us", duration)],
        "`guest/threads/`: asynchronous 64 KiB from 16 threads in non-blocking streams, against CUDA's rate":
            [cell("guest/threads/non_blocking/.*", "vs_cuda", "{:.2f}×")],
        "the same in per-thread streams": [cell("guest/threads/per_thread/.*", "vs_cuda", "{:.2f}×")],
        "`in_step/`: asynchronous 1 MiB from 16 processes, against CUDA's rate":
            [cell("in_step/.*", "vs_cuda", "{:.2f}×")],
        "`guest/paced/`: cores used by 1 MiB every 0.5 ms":
            [cell(r"guest/paced/\w+/1MiB", "cores", "{:.1f}", 2)],
        "24 MB every 20 ms: CPU time against `cudaMemcpy`'s":
            [cell(r"guest/paced/\w+/24MB", lambda case: case["cores"] / case["cuda_cores"], times, 2)],
        "their speed against it": [cell(r"guest/paced/\w+/24MB", "vs_cuda", times, 2)],
        "`guest/new_file/`: 256 MiB down into a mapping of a new file, against `cudaMemcpy`":
            [cell("guest/new_file/.*", "vs_cuda", times)],
        "`guest/beside_large/`: 50 KB of pinned memory beside another stream's 200 MB":
            [cell("guest/beside_large/.*", "us", duration, 2)],
        "the same by `cudaMemcpyAsync`, for both": [cell("guest/beside_large/.*", "cuda_us", duration, 2)],
        "the speed of the 200 MB, against that call's":
            [cell("guest/beside_large/.*", "large_vs_cuda", "{:.0%}", 2)],
    }),
    "accuracy": Table(["Profile", "Requests", *SCORES], {
        "the machine's own": accuracy("verify"),
        "of those, copies of 50 us or more": accuracy("verify/long_copies"),
        "shorter copies": accuracy("verify/short_copies"),
        "copies after a pause": accuracy("verify/copies_after_pause"),
        "none: the embedded one, corrected by the copies": accuracy("verify_no_profile"),
        "the same on 4 CPUs": accuracy("verify_four_cpus"),
    }),
    "overheads": Table(MEASURED, {
        # The arguments are the smallest size and the kind of memory, of which 1 is pinned.
        "`choosing_a_plan/`: pinned memory, or too small to stage":
            [cell(r"choosing_a_plan/(64/\d|\d+/1)", scaled("us", 1e3), "{:.0f} ns", 5)],
        "the same for a staged plan":
            [cell(r"choosing_a_plan/\d{3,}/[02]", scaled("us", 1e3), "{:.0f} ns", 4)],
        "`choosing_a_shapes_plan/`: a rectangle whose plan is cached":
            [cell("choosing_a_shapes_plan/4", scaled("us", 1e3), "{:.0f} ns")],
        "one whose plan is not": [cell("choosing_a_shapes_plan/1000", "us", "{:.1f} us")],
        "`set_up/`: the most that one call takes extra, copies of 4 MiB to 1 GiB":
            [cell(SET_UP, scaled("us", 1e-3), "{:.1f} ms", 3)],
        "of that, making the context, which is mostly parsing the profile":
            [cell(SET_UP, "context_ms", "{:.1f} ms", 3)],
        "pinned after copies of 4 KiB": [cell("set_up/4KiB", "pinned_MiB", "{:.0f} MiB")],
        "pinned after copies of 1 GiB": [cell("set_up/1GiB", "pinned_MiB", "{:.0f} MiB")],
    }),
    "shapes": Table(UP_DOWN, {
        "`tile/`: 4096 × 4096 floats of 8192 × 8192, pageable: time against a contiguous copy's":
            both_ways("tile/{}/.*", time_against("contiguous"), "{:.2f}×", 2),
        "`wide_rows/`: 2 KiB and more, pageable, against `cudaMemcpy2D`":
            both_ways("wide_rows/{}/.*", "vs_cuda", times, 4),
        "`narrow_rows/`: 1 to 32 B, pageable, against `cudaMemcpy2D`":
            both_ways("narrow_rows/{}/.*", "vs_cuda", times, 8),
        "`batch/`: 10,000 × 256 B, pageable, against `cudaMemcpyBatchAsync`":
            both_ways("batch/{}/pageable/10000x256B", "vs_cuda", times),
        "the same, pinned": both_ways("batch/{}/pinned/10000x256B", "vs_cuda", times),
        "`batch/`: 256 MiB in pinned pieces of 16 KiB to 1 MiB, against one pinned copy":
            both_ways("batch/{}/pinned/" + PIECES, "vs_pinned", "{:.0%}", 4),
        "the same, pinned, 4 KiB": both_ways("batch/{}/pinned/65536x4KiB", "vs_pinned", "{:.0%}"),
        "the same, pageable, 16 KiB to 1 MiB":
            both_ways("batch/{}/pageable/" + PIECES, "vs_pinned", "{:.0%}", 4),
        "the same, pageable, 4 KiB": both_ways("batch/{}/pageable/65536x4KiB", "vs_pinned", "{:.0%}"),
    }),
    "async": Table(UP_DOWN, {
        "`async_call/`: the caller's time for 1 GiB behind a 100 ms kernel":
            both_ways("async_call/{}/1GiB", scaled("us", 1e-3), "{:.2f} ms"),
        "cores kept busy while it waits": both_ways("async_call/{}/1GiB", "waiting_cores", "{:.2f}"),
        "`async/`: pageable, 256 MiB and more, against pinned":
            both_ways("async/{}/" + HUGE, "vs_pinned", "{:.0%}", 2),
        "`bystander/`: 99th percentile of 64 KiB, beside gigabytes through xferplan":
            both_ways("bystander/{}/beside_xferplan/planned", "us", duration),
        "beside a plain CUDA copy of 1 GiB": both_ways("bystander/{}/beside_cuda/planned", "us", duration),
        "the same, pinned and by the `kernel` route":
            both_ways("bystander/{}/beside_cuda/kernel", "us", duration),
        "error of the copy time reported behind a 1 s kernel: `async_timing/` up, `timing/` down":
            [reported_time("async_timing/up/256MiB"), reported_time("timing/down/256MiB")],
    }),
    "pipeline_and_files": Table(MEASURED, {
        "`pipeline/balanced/`: upload, kernel and download of equal length, against serial":
            [cell("pipeline/balanced/512MiB", "vs_serial", "{:.2f}×")],
        "`pipeline/sweep/`: the chosen settings' speed against the sweep's best, 32 and 256 MiB":
            [cell("pipeline/sweep/.*", "vs_best", "{:.0%}", 6)],
        "`pipeline/from_file/`: a cached 1 GiB and a light kernel, against a pinned upload":
            [cell("pipeline/from_file/1GiB", "vs_pinned", "{:.0%}")],
        "the same, against a producer that calls `pread`":
            [cell("pipeline/from_file/1GiB", "vs_producer", times)],
        "`pipeline/from_memory/`: pageable memory, against a pinned upload":
            [cell("pipeline/from_memory/1GiB", "vs_pinned", "{:.0%}")],
        "`file/up/cached/`: 1 GiB, against `read` + `cudaMemcpy`":
            [cell("file/up/cached/1GiB", "vs_read_and_cuda", times)],
        "`file/up/uncached/`: 1 GiB by path": [cell(UNCACHED, "GB/s", "{:.2f} GB/s")],
        "its CPU seconds for each GB": [cell(UNCACHED, "cpu_s/GB", "{:.2f}")],
        "its speed, against the fastest plain read": [cell(UNCACHED, "share_path", "{:.0%}")],
        "by a buffered descriptor": [cell(UNCACHED, "share_descriptor", "{:.0%}")],
        "by a mapping": [cell(UNCACHED, "share_mapping", "{:.0%}")],
        "`file/down/new/`: 1 GiB, against `cudaMemcpy` + `write`":
            [cell("file/down/new/1GiB", "vs_cuda_and_write", "{:.2f}×")],
        "`file/down/four/`: 1 GiB in four files, against the fastest plain write":
            [cell("file/down/four/1GiB", "share", "{:.0%}")],
        "`file/down/four_fsync/`: the same with `fsync`":
            [cell("file/down/four_fsync/1GiB", "share", "{:.0%}")],
        "by descriptors with `O_DIRECT`": [cell("file/down/four_fsync/1GiB", "share_direct", "{:.0%}")],
    }),
    "python": Table(["", "256 MiB", "1 GiB"], {
        "Up: PyTorch `.cuda()`": framework("up", "PyTorch .cuda()"),
        "PyTorch `.pin_memory().cuda()`": framework("up", "PyTorch .pin_memory().cuda()"),
        "CuPy `asarray()`": framework("up", "CuPy asarray()"),
        "JAX `device_put()`": framework("up", "JAX device_put()"),
        "`xferplan.copy()`": framework("up", "xferplan.copy() into a tensor"),
        "`xferplan.to_device()`": framework("up", "xferplan.to_device()"),
        "Down: PyTorch `.cpu()`": framework("down", "PyTorch .cpu()"),
        "PyTorch `.copy_()` into a `pin_memory` tensor":
            framework("down", "PyTorch .copy_() into a pin_memory tensor"),
        "CuPy `asnumpy()`": framework("down", "CuPy asnumpy()"),
        "JAX `device_get()`": framework("down", "JAX device_get()"),
        "`xferplan.to_host()`": framework("down", "xferplan.to_host()"),
        "`copy()` up, against `.cuda()`": framework_gain("up", "xferplan.copy() into a tensor"),
        "`to_host()`, against `.cpu()`": framework_gain("down", "xferplan.to_host()"),
    }),
    "arrays": Table(UP_DOWN, {
        "`pairs`: a list's time for each pair, of NumPy's arrays or PyTorch's":
            [cell("arrays/pairs/.*", "us", "{:.2f} us", 2), blank],
        "`small_tensors`: 600 of 128 B to 32 KiB into new tensors, against a loop of `.to()`":
            [cell("arrays/small_tensors", "vs_loop", times), blank],
        "against such a loop with `non_blocking`":
            [cell("arrays/small_tensors", "vs_non_blocking_loop", times), blank],
        "`lookup`: 100,000 of a million rows of 512 B: time against `index_select` and a pinned copy":
            [cell("arrays/lookup", time_against("index_select"), "{:.2f}×"), blank],
        "`swap`: 128 MiB of indexed rows of 16 and 256 KiB, against pinned":
            both_ways("arrays/swap/{}/.*", "vs_pinned", "{:.0%}", 2),
        "`cast`: 100 MB of uint8 as float32: time against a plain copy of the source":
            [cell("arrays/cast/widen", time_against("plain"), "{:.2f}×"), blank],
        "the same for 1 GiB of float32 as bfloat16":
            [cell("arrays/cast/narrow", time_against("plain"), "{:.2f}×"), blank],
        "`permute`: four permutations of 32 to 64 MiB: time against a plain copy":
            both_ways("arrays/permute/{}/.*", time_against("plain"), "{:.2f}×", 4),
        "`model`: 1.6 GB in 24 tensors, against pinned":
            both_ways("arrays/model/{}/2_layers", "vs_pinned", "{:.0%}"),
        "1.2 GB in 288 tensors": both_ways("arrays/model/{}/24_layers", "vs_pinned", "{:.0%}"),
        "both, against `.to()`": both_ways("arrays/model/{}/.*", "vs_pytorch", times, 2),
        "`epoch`: with `prefetch`, against the better of `pin_memory` on and off":
            [cell("arrays/epoch", "vs_better", times), blank],
    }),
    "loads": Table(["From the page cache, GB/s", "291 tensors", "5,000 tensors of 1 KiB to 4 MiB"], {
        "xferplan": loads("xferplan", "**{:.1f}**"),
        "safetensors": loads("safetensors"),
        "safetensors with `prefetch`": loads("safetensors, prefetch"),
        **{peer: loads(f"{peer}.*")
           for peer in ("fastsafetensors", "InstantTensor", "KvikIO", "Run:ai Model Streamer")},
        "a pinned copy": loads("a pinned copy"),
    }),
    "checkpoints": Table(MEASURED, {
        "a quarter of every tensor, by rows: time against the whole load's": [quarter_of_whole],
        "loading from the disk": [fastest("cold", "xferplan", style="{:.2f} GB/s")],
        "the same by the fastest other loader": [fastest("cold", PEERS, style="{:.2f} GB/s")],
        "against the fastest plain read": [rate_against("cold", PLAIN_IO)],
        "its CPU seconds for each GB": [fastest("cold", "xferplan", "cpu_s/GB", "{:.2f}")],
        "saving into the page cache": [fastest("save", "xferplan", style="{:.1f} GB/s")],
        "against the fastest plain write of as many files": [rate_against("save", PLAIN_IO)],
        "the same with `fsync`": [rate_against("fsync", PLAIN_IO)],
    }),
    "forwarded": Table(MEASURED, {
        "`forwarded/` under `xferplan run`: added to a copy of up to 4 KiB":
            [cell(r"forwarded/\w+/(8B|4KiB)", "added_ns", "{:.0f} ns", 3)],
        "the same for 256 KiB pinned, whose pointers are queried":
            [cell("forwarded/pinned/256KiB", "added_ns", "{:.0f} ns")],
    }),
}
# fmt: on
