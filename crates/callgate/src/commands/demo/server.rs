//! A small MCP server that pretends to do billing. It guards nothing itself.

use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

use crate::failure::Failure;

pub fn serve() -> Result<(), Failure> {
    let mut refunds = 0;
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?).unwrap_or_default();
        let Some(id) = request.get("id") else { continue };
        let amount = request.pointer("/params/arguments/amount").unwrap_or(&Value::Null);
        let text = match request.pointer("/params/name").and_then(Value::as_str) {
            Some("get_invoice") => "Invoice 1042: 250 EUR, paid.".to_owned(),
            Some("export_customers") => "Exported all customer records.".to_owned(),
            Some("create_refund") => {
                refunds += 1;
                format!("Refunded {amount} EUR. Refunds made so far: {refunds}.")
            }
            _ => "No such tool.".to_owned(),
        };
        let result = json!({"resultType": "complete", "content": [{"type": "text", "text": text}]});
        writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, "result": result}))?;
    }
    Ok(())
}
