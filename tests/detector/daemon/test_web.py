



def test_health_and_bad_queries(daemon):
    paths = ("/healthz", "/readyz", "/api/events?after=x", "/nowhere")
    assert [daemon.get(path)[0] for path in paths] == [200, 200, 400, 404]
    assert daemon.get("/metrics", Host="elsewhere.test")[0] == 400
    assert daemon.metrics()["info", "risk", "true"] == 1
