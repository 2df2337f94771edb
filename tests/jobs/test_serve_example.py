"""The manual's Ray Serve example, as it is printed."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import raycipe
from tests.docs.manual import FENCED
from tests.support.archives import tiny_gepsan
from tests.support.real_data import ROOT

pytestmark = pytest.mark.ray


def test_requests_are_batched_and_a_bad_one_fails_alone(ray_cluster, tmp_path):
    serve = pytest.importorskip("ray.serve", reason="needs the serve extra", exc_type=ImportError)
    raycipe.export_model(tiny_gepsan(tmp_path), tmp_path / "model", store=tmp_path)
    (source,) = (code for _, code in FENCED.findall((ROOT / "docs/python.md").read_text()) if "serve.batch" in code)
    # The one addition: each batch leaves its size in a file.
    work = "        return await asyncio.to_thread"
    source = source.replace(work, f"        print(len(recipes), file=open({str(tmp_path / 'sizes')!r}, 'a'))\n{work}")
    example = {"__name__": "__main__"}
    exec(source, example)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(body):
        try:
            return json.load(build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", json.dumps(body).encode()))
        except HTTPError as error:
            return error.code

    good = [{"ingredients": ["eggs", "salt"], "steps": ["Whisk the eggs."] * (n % 4)} for n in range(24)]
    bad = [{"ingredients": ["eggs"], "steps": ["clip.mp4"]}, {"steps": []}]
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(example["app"]({"model": str(tmp_path / "model")}))
        with ThreadPoolExecutor(26) as threads:
            answers = list(threads.map(ask, bad + good))
    finally:
        serve.shutdown()

    model = raycipe.load(tmp_path / "model")
    assert answers == [400, 400, *({"candidates": model.predict(**body, k=3)} for body in good)]
    assert len((tmp_path / "sizes").read_text().split()) < len(good)
