import json
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.homes import start_api


def test_waiting_requests_share_commits_and_each_gets_its_own_response(engine, graph, query):
    def post_event(number):
        event = {"id": number, "player": "p", "type": "view", "game": "g", "value": "?" if number == 5 else 1}
        response = client.post("/v1/events", json=[event])
        return response.status_code, response.json()["new"]

    def post_and_disconnect():
        body = json.dumps([{"id": "abandoned", "player": "q", "type": "view", "game": "g"}])
        headers = f"Host: localhost\r\nAuthorization: {client.headers['Authorization']}\r\nContent-Length: {len(body)}"
        with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
            connection.sendall(f"POST /v1/events HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())

    def submit_under_lock(transaction):
        futures = [pool.submit(post_event, number) for number in range(24)]
        post_and_disconnect()
        for _ in range(24):  # Each is a round of the event loop, in which it reads what has arrived.
            client.get("/healthz")
        assert not any(future.done() for number, future in enumerate(futures) if number != 5)
        return futures

    with start_api(engine) as client, ThreadPoolExecutor(24) as pool:
        responses = [future.result() for future in graph.execute_write(submit_under_lock)]
    assert responses == [(422, 0) if number == 5 else (200, 1) for number in range(24)]
    assert query("MATCH (e:Event {player: 'p'}) RETURN count(e)") == [[23]]
    assert query("MATCH (graph:Graph) RETURN graph.writes")[0][0] < 12
