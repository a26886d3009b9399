"""The AUROC figures of "Inference, Fast and Slow: Reinterpreting VAEs for OOD Detection"."""

COLUMNS = [
    (normal, ood)
    for normal, others in {
        "cifar10": ["svhn", "cifar100"],
        "svhn": ["cifar10"],
        "fashion": ["mnist"],
        "mnist": ["fashion"],
    }.items()
    for ood in (*others, "hflip", "vflip")
]
CIFAR_COLUMNS = COLUMNS[:4]

# In the copy at hand, the last column of ELBO and of 1M-MD is cut off after one digit.
TABLE_1 = {
    "ELBO": [0.08, 0.54, 0.50, 0.56, 0.99, 0.50, 0.50, 0.87, 0.63, 0.83, 1.00, 0.59, 0.6],
    "1M-COPOD": [0.99, 0.62, 0.53, 0.61, 0.99, 0.55, 0.56, 1.00, 0.65, 0.81, 1.00, 0.65, 0.83],
    "2M-COPOD": [0.98, 0.62, 0.53, 0.65, 0.96, 0.56, 0.55, 0.95, 0.67, 0.87, 1.00, 0.77, 0.78],
    "1M-MD": [0.99, 0.58, 0.52, 0.60, 0.95, 0.52, 0.52, 0.97, 0.63, 0.82, 1.00, 0.75, 0.7],
}
TABLE_2 = {"l2": [0.96, 0.60, 0.53, 0.61]}  # its other row is 1M-COPOD
TABLE_3 = {
    "u": [0.96, 0.59, 0.54, 0.59],
    "v": [0.94, 0.56, 0.54, 0.59],
    "w": [0.93, 0.58, 0.54, 0.61],
    "vw": [0.94, 0.58, 0.54, 0.60],
    "uv": [0.97, 0.61, 0.53, 0.61],
    "uw": [0.98, 0.61, 0.54, 0.61],
}
