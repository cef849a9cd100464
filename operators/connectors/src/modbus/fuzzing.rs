//! What the fuzz targets check of Modbus.

use rmodbus::{ModbusProto, client::ModbusRequest};

use super::line::find_reply;

/// Looks for the reply to a request for `count` registers, which must be as long as was asked.
pub fn reply(heard: &[u8], count: u8) {
    let data_bytes = 2 * usize::from(count);
    for protocol in [ModbusProto::TcpUdp, ModbusProto::Rtu] {
        let mut request = ModbusRequest::new(1, protocol);
        if request.generate_get_holdings(0, count.into(), &mut Vec::new()).is_ok()
            && let Some(Ok(data)) = find_reply(heard, &request, data_bytes)
        {
            assert_eq!(data.len(), data_bytes);
        }
    }
}
