import { Duration } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { METRIC, METRIC_DIMENSION, METRIC_NAMESPACE } from '../../shared/schema/names.js';
import { createAfterFirstSweep, notify } from './alarm-topic.js';
import type { Service } from './service.js';

const PERIOD = Duration.minutes(5);

export function keyturnMetric(
  deployment: string,
  metricName: string,
  options: cloudwatch.MetricOptions = {},
): cloudwatch.Metric {
  const dimensionsMap = { [METRIC_DIMENSION]: deployment };
  return new cloudwatch.Metric({
    namespace: METRIC_NAMESPACE,
    metricName,
    dimensionsMap,
    period: PERIOD,
    statistic: 'Sum',
  }).with(options);
}

/** The alarms and the dashboard: one set for the rotator, whatever the number of users. */
export class Monitoring extends Construct {
  readonly alarms: Record<'failed' | 'overdue' | 'deadLetters', cloudwatch.Alarm>;
  readonly dashboard: cloudwatch.Dashboard;

  constructor(scope: Construct, id: string, service: Service, topic: ITopic | undefined) {
    super(scope, id);
    const metric = (name: string, statistic = 'Sum') => keyturnMetric(service.deployment, name, { statistic });
    const overdue = metric(METRIC.overdue, 'Maximum');
    const [jobs, events] = [service.deadLetterQueue, service.undeliveredQueue].map((queue) =>
      queue.metricApproximateNumberOfMessagesVisible(),
    ) as [cloudwatch.Metric, cloudwatch.Metric];
    const deadLetters = new cloudwatch.MathExpression({
      expression: 'jobs + events',
      usingMetrics: { jobs, events },
      label: 'Dead letters',
      period: PERIOD,
    });
    const alarm = (
      name: string,
      watched: cloudwatch.Metric | cloudwatch.MathExpression,
      alarmDescription: string,
      more = {},
    ) =>
      watched.createAlarm(this, name, {
        alarmDescription,
        threshold: 1,
        evaluationPeriods: 1,
        treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
        ...more,
      });
    this.alarms = {
      failed: alarm(
        'RotationFailed',
        metric(METRIC.failed),
        "A rotation, a check or a consumer's rollout failed. The event and the worker's log say why.",
      ),
      overdue: alarm(
        'RotationOverdue',
        overdue,
        "A scheduled rotation or a retirement is over an hour late, a password is older than its maxAge, or the sweep has stopped. The dispatcher's log names the credentials.",
        // The sweep reports this metric every minute, even when it is zero, so missing data means that it has stopped.
        { evaluationPeriods: 3, treatMissingData: cloudwatch.TreatMissingData.BREACHING },
      ),
      deadLetters: alarm(
        'DeadLetters',
        deadLetters,
        'A job waits in the dead-letter queue, or an event in the queue of undelivered events.',
      ),
    };
    if (topic) {
      notify(this, topic, Object.values(this.alarms));
      createAfterFirstSweep(this, this.alarms.overdue, service);
    }

    const graph = (title: string, ...left: cloudwatch.IMetric[]) =>
      new cloudwatch.GraphWidget({ title, left, width: 8 });
    const functions = [service.worker, service.dispatch, service.resource].map((handler) => handler.function);
    this.dashboard = new cloudwatch.Dashboard(this, 'Dashboard', {
      widgets: [
        [new cloudwatch.AlarmStatusWidget({ alarms: Object.values(this.alarms), width: 24, height: 2 })],
        [
          graph(
            'Changes, drift and failures',
            metric(METRIC.changed),
            metric(METRIC.retired),
            metric(METRIC.drift),
            metric(METRIC.failed),
          ),
          graph('Overdue credentials', overdue),
          graph('Job duration (ms)', metric(METRIC.duration, 'p50'), metric(METRIC.duration, 'p99')),
        ],
        [
          graph(
            'Age of the oldest job and reset (s)',
            ...[service.jobQueue, service.resetQueue].map((queue) => queue.metricApproximateAgeOfOldestMessage()),
          ),
          graph('Dead letters', deadLetters),
          graph('Function errors', ...functions.map((each) => each.metricErrors())),
        ],
        [
          new cloudwatch.LogQueryWidget({
            title: 'Latest failures',
            width: 24,
            logGroupNames: [service.worker.logGroup.logGroupName, service.dispatch.logGroup.logGroupName],
            queryLines: [
              'filter level = "ERROR"',
              'fields credential, message, detail.code, detail.message',
              'sort @timestamp desc',
              'limit 50',
            ],
          }),
        ],
      ],
    });
  }
}
