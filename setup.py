import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
SERVING = {
    "onnx": ["onnxruntime>=1.20", "tf2onnx>=1.17"],
    "serve": [
        "anyio>=4.2",
        "pydantic-core>=2.18",
        "pysimdjson>=7",
        "starlette>=1",
        "uvicorn>=0.30",
    ],
}

setup(
    name="keras-a3c",
    version=re.findall(
        r'__version__ = "(.+)"', (ROOT / "keras_a3c/__init__.py").read_text("utf-8")
    )[0],
    description="Train recurrent actor-critic agents on a CPU, and serve them as SavedModels.",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    # The presets in flags/ are installed inside the package.
    packages=[*find_packages(include=["keras_a3c", "keras_a3c.*"]), "keras_a3c.settings.flags"],
    package_dir={"keras_a3c.settings.flags": "flags"},
    package_data={
        "keras_a3c": ["py.typed", "reports/page.html"],
        "keras_a3c.settings.flags": ["*.flags"],
    },
    include_package_data=False,
    entry_points={"console_scripts": ["keras-a3c = keras_a3c.cli.main:main"]},
    install_requires=[
        "absl-py>=2.1",
        "ai-edge-litert>=2.2",
        "ale-py>=0.12",
        "charset-normalizer>=3.3",
        "cloudpickle>=3",
        "gymnasium>=1.4,<2",
        "imageio-ffmpeg>=0.5",
        "jinja2>=3.1",
        "keras>=3.16,<4",
        "matplotlib>=3.8",
        "ml_dtypes!=0.7.0",  # TensorFlow imports it, and that version takes over a second
        "numpy>=2",
        "pillow>=10",
        "pygame-ce>=2.5",
        "scipy>=1.15",
        "tensorboard>=2.22",
        "tensorflow>=2.22,<3",
        "tqdm>=4.66",
    ],
    extras_require={
        "benchmarks": [
            *("box2d>=2.3.10", "bsuite", "gymnasium[mujoco]", "minatar", "minigrid", "popgym"),
            *("greenlet>=3", "psutil", "shimmy[dm-control]", "simpy"),
        ],
        "box2d": ["box2d>=2.3.10"],
        "gpu": ["tensorflow[and-cuda]"],
        **SERVING,
        "minari": ["minari[hdf5]>=0.5.3"],
        "mujoco": ["gymnasium[mujoco]"],
        "pettingzoo": ["pettingzoo>=1.25"],
        "ray": ["ray>=2.61,<3"],
        "simulation": ["greenlet>=3"],
        "tune": ["optuna>=4"],
        "dev": [
            *(package for extra in SERVING.values() for package in extra),
            "build",
            "fmpy",
            "greenlet>=3",
            "gymnasium[mujoco]",
            "hypothesis",
            "import-linter==2.18",
            "ipykernel",
            "minari[hdf5]>=0.5.3",
            "minigrid",
            "mpe2>=1.2",
            "mypy==2.5.0",
            "nbclient",
            "opencv-python-headless",
            "optuna>=4",
            "pettingzoo>=1.25",
            "playwright",
            "popgym",
            "psutil",
            "pytest",
            "pytest-xdist",
            "pythonfmu",
            "ray==2.61.0",  # tests/cluster/namespaces.py relies on what this version contacts
            "ruff==0.17.8",
            "setuptools>=70.1",
            "simpy",
        ],
    },
)
