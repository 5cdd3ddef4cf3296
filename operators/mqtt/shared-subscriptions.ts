import { randomUUID } from 'node:crypto';
import { mqtt, type BrokerSettings } from 'freshet';
import { clientIdFor } from './broker-options.js';

/** How long the shared copy may arrive after the plain copy, and how long the whole probe may take. */
const WAIT_MS = { straggler: 1_000, all: 5_000 };

/**
 * Under MQTT 3.1.1, a broker without shared subscriptions grants them and delivers nothing. So this probe sends itself
 * one message through a shared subscription, and another through a plain subscription to rule out an ACL.
 */
export function lacksSharedSubscriptions(broker: BrokerSettings): Promise<boolean> {
  const id = clientIdFor(randomUUID());
  const [shared, plain] = [`freshet/_/${id}/shared`, `freshet/_/${id}/plain`];
  return new Promise((resolve) => {
    const conclude = (lacks: boolean): void => {
      clearTimeout(timer);
      void Promise.all([subscriber.close(), publisher.close()]).then(() => resolve(lacks));
    };
    let timer = setTimeout(conclude, WAIT_MS.all, false);
    const options = { log() {}, onFatal: () => conclude(false) };
    const publisher = new mqtt.Publisher(broker, {
      ...options,
      clientId: mqtt.clientIdOn(broker, clientIdFor(id)),
    });
    const subscriber: mqtt.Subscriber = new mqtt.Subscriber(broker, {
      ...options,
      clientId: mqtt.clientIdOn(broker, id),
      filters: [`$share/${id}/${shared}`, plain],
      onSubscribed(subscribed) {
        const messages = [shared, plain].map((topic) => ({ topic, payload: '' }));
        if (subscribed) publisher.publish(messages).catch(() => {});
      },
      onSession: () => (message) => {
        if (message.topic === shared) return conclude(false);
        clearTimeout(timer);
        timer = setTimeout(conclude, WAIT_MS.straggler, true);
      },
    });
  });
}
