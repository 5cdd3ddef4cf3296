import { seededRandom, type SampleMessage, type Simulator } from 'freshet';

export function zigbee(device: string, temperature: number): SampleMessage {
  return message(`zigbee2mqtt/${device}`, { battery: 97, humidity: 81.5, linkquality: 120, temperature });
}

/** Tasmota gives the time on its wall clock, with no zone. */
export function tasmota(device: string, temperature: number, time: number, timeZone: string): SampleMessage {
  const Time = new Date(time).toLocaleString('sv', { timeZone }).replace(' ', 'T');
  const DS18B20 = { Id: '01144A0CB2AA', Temperature: temperature };
  return message(`tele/${device}/SENSOR`, { Time, DS18B20, TempUnit: 'C' });
}

function message(topic: string, body: object): SampleMessage {
  return { topic, payload: Buffer.from(JSON.stringify(body)) };
}

/** The probes in rooms.csv. The dairy's door is open for the first quarter of each hour of the run. */
export function probes(timeZone: string): Simulator {
  return {
    rate: 3,
    start(seed) {
      const random = seededRandom(seed);
      const about = (usual: number): number => Math.round(10 * (usual + random() - 0.5)) / 10;
      let startedAt: number | undefined;
      let turn = 0;
      return (now) => {
        const doorIsOpen = (now - (startedAt ??= now)) % 3_600_000 < 900_000;
        switch (turn++ % 3) {
          case 0:
            return zigbee('dairy-door', about(doorIsOpen ? 11 : 5));
          case 1:
            return zigbee('dairy-back', about(4));
          default:
            return tasmota('meat-probe', about(2), now, timeZone);
        }
      };
    },
  };
}
