// What an MQTT source or sink is built from. It is public, as `mqtt` from 'freshet'.
export { visitBroker } from './connection.js';
export { MqttPublisher as Publisher } from './publisher.js';
export { brokerIdOf, clientIdOn, clientIdProblem, readBrokerSettings } from './settings.js';
export { sourceMarker } from './source-marker.js';
export {
  MqttSubscriber as Subscriber,
  type IncomingMessage,
  type MqttSession as Session,
} from './subscriber.js';
export { filterProblem, topicProblem } from '../../formats/topics.js';
