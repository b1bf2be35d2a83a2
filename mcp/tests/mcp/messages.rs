use everturn_mcp::server::receive;
use serde_json::json;

#[test]
fn a_message_of_the_wrong_shape_is_refused() {
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 0.5, "method": "ping" }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": [] }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": null, "result": {} }),
        json!({ "jsonrpc": "2.0", "id": [], "result": {} }),
    ];
    for message in messages {
        let rejection = receive(&|_| None, message.to_string().as_bytes()).err().unwrap();
        assert_eq!((rejection.status, &rejection.body["error"]["code"]), (400, &json!(-32600)), "{message}");
    }
}
