// What an import did, or would do: its counts, its rejected rows and its first records.
import {count, dotted, listed, when} from '../core/format.js';
import {label, say, t} from '../core/language.js';
import {href} from '../core/router.js';
import {downloadButton} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {card, link, notice, tile} from '../ui/widgets.js';
import {anyField} from './fields.js';
import {newHospitalsNotice, previewCard} from './preview.js';
import {advised, refusalNotice} from './refusals.js';
import {rememberedNotice} from './remembered.js';

const PLACES_SHOWN = 8;

/** Why a row gave no record. Empty rows, titles and repeated headers need no mention. */
const PASSED_OVER = {
  deleted: ['标为已删除', 'marked as deleted'],
  no_visit: ['没有随访', 'with no visit'],
  measure_not_kept: ['不收录的指标', 'with a measure that is not kept'],
  resource_not_kept: ['不收录的资源', 'with a resource that is not kept'],
  total: ['合计', 'of totals'],
  note: ['说明文字', 'of notes'],
};

/** @param {Row} job */
function counts(job) {
  const tense = job.dry_run ? t('预计', 'Would be ') : '';
  return h(
    'div',
    'tiles',
    tile(tense + t('新增', 'created'), count(job.created)),
    tile(tense + t('重复', 'duplicate'), count(job.duplicate), t('以前收到过', 'Received before')),
    job.updated > 0 &&
      tile(
        tense + t('更新', 'updated'),
        count(job.updated),
        t('联系方式有变化', 'With other contact details'),
      ),
    job.superseded > 0 &&
      tile(
        t('已被取代', 'superseded'),
        count(job.superseded),
        t('后来已被更正或作废', 'Since corrected or voided'),
      ),
    tile(tense + t('更正', 'corrected'), count(job.corrected)),
    tile(
      tense + t('退回', 'rejected'),
      count(job.rejected),
      job.rejected > 0 && t('原因见下', 'See why below'),
    ),
  );
}

/** @param {Row} job */
function passedOverNotice({passed_over: passed = {}}) {
  const kinds = Object.keys(PASSED_OVER)
    .filter((kind) => passed[kind])
    .map((kind) => {
      const [rows, why] = [count(passed[kind]), say(PASSED_OVER, kind)];
      return t(`${why} ${rows} 行`, `${rows} ${why}`);
    });
  return (
    kinds.length > 0 && notice('info', t('跳过的行', 'Rows passed over'), h('p', '', listed(kinds)))
  );
}

/** Unless its column is mapped, a status is refused alone, so its row may still give a visit. */
const unclearStatusNotice = () =>
  notice(
    'bad',
    t('有些行的状态无法识别', 'Some rows have a status that is not understood'),
    h(
      'p',
      '',
      t(
        '这些行里的随访可能仍会导入。如果它们不该导入，请先从表格中删去，再重新上传。',
        'Their visits may still be stored. If they should not be, take those rows out and upload the file again.',
      ),
    ),
  );

/** @param {Row} row */
const placeText = ({place, column: heading}) =>
  heading && !place.includes(heading) ? `${place} [${heading}]` : place;

/** @param {Row[]} problems */
const problemTable = (problems) =>
  table(
    [
      column(
        t('原因', 'Cause'),
        (problem) => {
          const field = anyField(problem.field);
          return advised(field ? label(field) : problem.field, problem);
        },
        'main',
      ),
      column(t('条数', 'Records'), (problem) => count(problem.count), 'number'),
      column(
        t('位置', 'Where'),
        (problem) =>
          listed(problem.rows.slice(0, PLACES_SHOWN).map(placeText)) +
          (problem.count > PLACES_SHOWN ? '…' : ''),
        'wide',
      ),
    ],
    problems,
  );

/** @param {Row} job */
const rejectButtons = (job) =>
  (job.rejects ?? []).map((/** @type {Row} */ {part, rows, tabular}) => {
    const format = tabular ? 'xlsx' : 'ndjson';
    return downloadButton(
      t(`下载退回的 ${count(rows)} 行`, `Download rejected rows (${count(rows)})`),
      `rejects-${job.import}-${part}.${format}`,
      `/v1/imports/${job.import}/rejects`,
      {part, format},
    );
  });

/** @param {Row} undo */
const undoNotice = ({voided, reverted, shared, edited_since, forgotten_mappings}) =>
  notice(
    'info',
    t('撤销结果', 'The undo'),
    h(
      'p',
      '',
      dotted(
        t(`作废 ${count(voided)} 条`, `${count(voided)} voided`),
        t(`还原 ${count(reverted)} 条`, `${count(reverted)} put back`),
        t(`${count(shared)} 条另有来源而保留`, `${count(shared)} kept, having another source`),
        t(
          `${count(edited_since)} 条此后改动过而保留`,
          `${count(edited_since)} kept, having changed since`,
        ),
        forgotten_mappings > 0 && t('不再沿用这次的读取方式', 'its mapping is forgotten'),
      ),
    ),
  );

/** @param {Row[]} earlier */
const earlierNotice = (earlier) =>
  notice(
    'warn',
    t('这个文件以前导入过', 'This file was imported before'),
    earlier.map((other) =>
      h(
        'p',
        '',
        other.file,
        t('：', ': '),
        link(dotted(`#${other.import}`, when(other.started)), href(`import/${other.import}`)),
      ),
    ),
  );

/** @param {Row} job @param {Child} settings */
export const reportView = (job, settings) => [
  job.error && refusalNotice(job),
  job.dry_run &&
    job.problems?.some((/** @type {Row} */ {code}) => code === 'unclear_status') &&
    unclearStatusNotice(),
  job.imported_before?.length > 0 && earlierNotice(job.imported_before),
  job.remembered?.map(rememberedNotice),
  job.undo && undoNotice(job.undo),
  job.state !== 'uploaded' && !(job.error && job.dry_run) && counts(job),
  job.new_hospitals?.length > 0 && newHospitalsNotice(job),
  !job.error && passedOverNotice(job),
  job.problems?.length > 0 &&
    card([t('退回的行', 'Rejected rows'), rejectButtons(job)], problemTable(job.problems)),
  job.warnings?.length > 0 && card(t('请核对', 'Worth checking'), problemTable(job.warnings)),
  !job.error && job.preview?.length > 0 && previewCard(job.preview),
  settings,
];
