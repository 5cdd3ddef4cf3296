import { topology } from 'freshet';
import { fromModbus, fromOpcUa, toMqtt } from 'freshet/operators';

export default topology('plant', (t) => {
  // #region modbus
  const meter = t.source(
    'meter',
    fromModbus({
      host: '192.168.1.40',
      sensor: 'main-meter',
      everyMs: 1_000,
      registers: {
        voltage: { input: 0, type: 'float32', unit: 'V' },
        temperature: { reference: 40101, type: 'int16', scale: 0.1, unit: 'Cel' },
        running: { coil: 4 },
      },
    }),
  );
  // #endregion

  // #region opcua
  const press = t.source(
    'press',
    fromOpcUa({
      url: 'opc.tcp://192.168.1.50:4840',
      sensor: 'press-1',
      login: { username: 'freshet', password: { env: 'PLC_PASSWORD' } },
      nodes: {
        state: 'ns=3;s=Press.State',
        force: { id: 'nsu=urn:factory:press;i=1001', unit: 'kN' },
      },
    }),
  );
  // #endregion

  meter.sink('power', toMqtt());
  press.sink('presses', toMqtt());
});
