"""The plain meaning of each name and symbol in a report, which must be clear by itself."""

from collections.abc import Iterator

from study.results.ranked import title
from study.results.results import Results
from tasks import names

OF_A_PLUGIN = "A parameter that a plugin declares."

_AXES = {
    "r": ("rank r", "How many basis images each picture is rebuilt from."),
    "s_w": (
        "basis sparseness s_w",
        "How sparse each basis image is, from 0 (flat) to 1 (one pixel).",
    ),
    "s_h": ("code sparseness s_h", "How sparse each row of H is, from 0 (flat) to 1 (one image)."),
    "algorithm": ("algorithm", "The way in which W and H are found."),
    "solver": ("solver", "The numerical method that an algorithm uses to reach its objective."),
    "loss": ("loss", "How the fit counts the difference between V and WH."),
    "projection": ("projection", "How a new image is given its code, with W fixed."),
    "features": ("features", "What is factorized: grey values, colours or gradients."),
    "align": ("align", "Whether the images are first moved into line with each other."),
    "theta": ("smoothing theta", "How much nsnmf smooths, from 0 to 1. More makes W sparser."),
    "graph": ("graph", "Whether gnmf joins images that look alike, or images of one class."),
    "graph_weight": ("graph_weight", "How strongly gnmf keeps the codes of joined images close."),
    "neighbours": ("neighbours", "How many images gnmf joins to each image."),
    "device": ("device", "Where the fit was computed: on the CPU, or on a GPU."),
    "max_iter": ("max_iter", "The most iterations that a fit may take."),
    "tol": ("tol", "A fit stops once its objective improves by less than this share."),
    "smoothing": ("smoothing", "The width of the blur in the diffusion distance."),
    "ridge": ("ridge", "The penalty on large coefficients in lrc and crc."),
    "src_iterations": ("src_iterations", "The number of iterations that src takes."),
    "train_occlusion": ("train_occlusion", "The damage that is done to the training images."),
    "classes": ("classes", "How many of the dataset's classes each seed draws."),
    "labelled": ("labelled", "The share of the training labels that an algorithm may see."),
}
_METHODS = {
    "algorithm": {
        "nmf": "Lee and Seung's plain NMF, with no constraint on sparseness.",
        "nmfsc": "Hoyer's NMF, in which W or H has a fixed sparseness.",
        "modnmf": "Soukup and Bajla's NMF, which codes images by projection.",
        "lnmf": "Local NMF (Li and others), which favours small parts that do not overlap.",
        "nsnmf": "Non-smooth NMF (Pascual-Montano and others), which makes both factors sparse.",
        "pnmf": "Projective NMF (Yuan and Oja), in which H is the transpose of W times V.",
        "seminmf": "Semi-NMF (Ding and others), in which W may be negative.",
        "gnmf": "Graph-regularised NMF (Cai and others): similar images get similar codes.",
        "pixels": "The raw images, with no basis at all.",
        "pca": "Principal components: a basis that is neither sparse nor non-negative.",
        "rpca": "Robust PCA: principal components after setting outlying pixels aside.",
    },
    "distance": {
        "euclidean": "The straight-line distance between two codes.",
        "riemannian": "The straight-line distance between the images that two codes rebuild.",
        "arc": "The Riemannian distance, made smaller if only a few components differ.",
        "diffusion": "The difference between two codes, summed over several levels of blur.",
        "l1": "The sum of the absolute differences between two codes.",
        "cosine": "The angle between two codes.",
        "emd": "The earth mover's distance: the work of moving one code onto another.",
        "parts": "Compares two images part by part, so that a few hidden parts count for little.",
        "robust": "Matches the pixels themselves, and discounts those that look hidden.",
        "lrc": "Takes the class whose training images best rebuild the image.",
        "crc": "Rebuilds the image from all classes together, and takes the one that does most.",
        "src": "Rebuilds the image from a few training images, allowing for a few wrong pixels.",
        names.CLUSTERS: "k-means, which groups the codes without seeing any label.",
    },
    "loss": {
        "squared": "The usual sum of squared differences, which trusts every pixel.",
        "robust": "Learns which training pixels are damaged, and fills them in from WH.",
        "masked": "Is told which pixels are damaged, so it shows the best that repair can do.",
        "kl": "The Kullback-Leibler divergence.",
        "l1": "The sum of absolute differences, in which outlying pixels count less.",
        "l21": "Counts outlying images less, each as a whole.",
        "huber": "Squared for small differences, and absolute for large ones.",
        "correntropy": "Ignores the pixels that are far from WH.",
        "cauchy": "Counts large differences only by their logarithm.",
    },
    "projection": {
        "orthogonal": "The code that rebuilds the image best, which may be negative.",
        "nnls": "The non-negative code that rebuilds the image best.",
        "robust": "The code that rebuilds the pixels which do not look hidden.",
    },
}
_MEASURES = {
    names.RATE: "The share of the test images that were given the right class, from 0 to 1.",
    names.HOLDOUT: "The relative error of WH on pixels kept from the fit. Less is better.",
    "nmi": "Normalised mutual information: how well clusters agree with classes, from 0 to 1.",
    "nmi_max": "Mutual information of clusters and classes over the larger entropy, from 0 to 1.",
    "cluster_accuracy": "The share of images in the right cluster, with one cluster to a class.",
    "purity": "The share of images that are of their cluster's commonest class.",
}
_ALWAYS = {
    "V ≈ WH": "A factorization. V has the training images as columns, W has the basis images, and "
    "H has each image's code: how much of each basis image it uses.",
    "‖ ‖": "The size of a matrix: the square root of the sum of its squared entries.",
    "setting, trial": "A setting has one value for each parameter. A trial runs it with one seed.",
    "seed": "It fixes what is random in a trial: the split, the occlusions and the fit's start.",
    "grid, search": "A grid tries every listed value. A search lets Optuna choose from a range, "
    "which is written like 0.1..0.9, and judges by validation images that it keeps out of the fit.",
    "control": "A method that shows what NMF adds. It is listed, but is never named the winner.",
    "lead, p": "A lead is the difference between two methods. p is the probability that chance "
    "alone would give so large a lead. Below 0.05 the lead is called real, and otherwise a tie.",
    "95% interval": "The range in which the true value probably lies, given so few test images.",
    "±": "The standard deviation over the seeds.",
}
_OF_DAMAGE = {
    "recovery error": "‖V − WH‖/‖V‖, where V has the undamaged images. Less is better.",
    "PSNR": "The peak signal-to-noise ratio of WH against the undamaged images. More is better.",
}


def axis(name: str) -> str:
    """Return a parameter's name for a reader, as in "rank r"."""
    return _AXES[name][0] if name in _AXES else name


def value(given: object) -> str:
    """Spell a parameter's value."""
    if given is None:
        return "unset"
    return f"{given:.6g}" if isinstance(given, float) else str(given)


def meaning(results: Results, kind: str, given: object) -> str:
    """Say in a line what one choice means. `kind` is an axis, or "distance"."""
    kinds = ["distance", "classifier"] if kind == "distance" else [kind]
    if any(f"{each} {given}" in results.launch.own for each in kinds):
        return f"This study's own {kind}, from a plugin."
    if str(given) in _METHODS.get(kind, {}):
        return _METHODS[kind][str(given)]
    return _AXES[kind][1] if kind in _AXES else ""


def key(results: Results) -> dict[str, str]:
    """Return the meaning of each term that a study's report uses."""
    return dict(_terms(results)) | _ALWAYS


def _terms(results: Results) -> Iterator[tuple[str, str]]:
    taken: dict[str, dict[object, None]] = {}
    varied = set()  # the axes that have some value which does not go without saying
    for record in results.records.values():
        for name, given in record.axes.items():
            if given is not None and name not in ("dataset", "seed"):
                taken.setdefault(name, {})[given] = None
                if given != names.usual(name, record.axes["algorithm"]):
                    varied.add(name)
    for measure in results.measures:
        yield (
            title(measure),
            _MEASURES.get(measure, "A measure of the labels given. More is better."),
        )
    for name, values in taken.items():
        if name not in varied:
            continue
        yield axis(name), meaning(results, name, None) or OF_A_PLUGIN
        for given in values if name in _METHODS else ():
            if words := meaning(results, name, given):
                yield str(given) if name == "algorithm" else f"{name}={given}", words
    if len(taken.get("train_occlusion", ())) > 1:
        yield from _OF_DAMAGE.items()
    if names.RATE in results.measures:
        yield "distance", "A test image takes the class of the training image nearest to it."
    distances = dict.fromkeys(metric.distance for metric in results.launch.metrics())
    for name in distances:
        if words := meaning(results, "distance", name):
            yield f"with {name}", words
