import { Names, Stack } from 'aws-cdk-lib';
import { Rule, type EventPattern, type IEventBus, type OnEventOptions } from 'aws-cdk-lib/aws-events';
import { Construct } from 'constructs';
import { DETAIL_TYPE, EVENT_SOURCE } from '../shared/schema/names.js';

export interface EventFilter {
  /** @default - every rotator that publishes to the bus */
  readonly deployment?: string;
  /**
   * A database key, for all its credentials.
   * @default - every database
   */
  readonly database?: string;
  /**
   * A credential id, such as `orders/app`.
   * @default - every credential
   */
  readonly credential?: string;
}

/** Patterns for a subscriber that has only the bus, as in another app or account. */
export class EventPatterns {
  static changed(filter: EventFilter = {}): EventPattern {
    return patternOf(DETAIL_TYPE.changed, filter);
  }

  static retired(filter: EventFilter = {}): EventPattern {
    return patternOf(DETAIL_TYPE.retired, filter);
  }

  static failed(filter: EventFilter = {}): EventPattern {
    return patternOf(DETAIL_TYPE.failed, filter);
  }

  static drift(filter: EventFilter = {}): EventPattern {
    return patternOf(DETAIL_TYPE.drift, filter);
  }

  private constructor() {}
}

export interface SubscriptionOptions extends OnEventOptions {
  /**
   * Where the rule goes.
   * @default - the stack of the target, since a rule elsewhere would be a dependency cycle
   */
  readonly scope?: Construct;
}

/** A construct whose events can be subscribed to. */
export abstract class EventSource extends Construct {
  protected abstract get events(): { bus: IEventBus; filter: EventFilter };

  /** A new version is current, and has logged in. */
  onChanged(id: string, options: SubscriptionOptions = {}): Rule {
    return this.subscribe(id, DETAIL_TYPE.changed, options);
  }

  /** An old credential's grace period is over, and it no longer logs in. */
  onRetired(id: string, options: SubscriptionOptions = {}): Rule {
    return this.subscribe(id, DETAIL_TYPE.retired, options);
  }

  onFailed(id: string, options: SubscriptionOptions = {}): Rule {
    return this.subscribe(id, DETAIL_TYPE.failed, options);
  }

  /** The database refuses the stored password. */
  onDrift(id: string, options: SubscriptionOptions = {}): Rule {
    return this.subscribe(id, DETAIL_TYPE.drift, options);
  }

  private subscribe(id: string, type: string, { scope, target, eventPattern, ...rest }: SubscriptionOptions): Rule {
    const home = Object.values(target ?? {}).find((part) => Construct.isConstruct(part));
    const away = !scope && home && Stack.of(home) !== Stack.of(this) ? Stack.of(home) : undefined;
    const { bus, filter } = this.events;
    const rule = new Rule(scope ?? away ?? this, away ? `${Names.uniqueId(this)}${id}` : id, {
      ...rest,
      eventBus: bus,
      eventPattern: patternOf(type, filter),
    });
    rule.addEventPattern(eventPattern);
    rule.addTarget(target);
    return rule;
  }
}

function patternOf(type: string, { deployment, database, credential }: EventFilter): EventPattern {
  const credentials = credential === undefined ? database && [{ prefix: `${database}/` }] : [credential];
  const detail = { ...(deployment && { deployment: [deployment] }), ...(credentials && { credential: credentials }) };
  return { source: [EVENT_SOURCE], detailType: [type], ...(Object.keys(detail).length > 0 && { detail }) };
}
