// The fields that a column may hold, whichever item they belong to.
import {label, say, t} from '../core/language.js';
import {DEFAULT_ITEM, fieldOf, session} from '../core/session.js';

/** What a column may hold that is no field, but bears on which records its row gives. */
export const COLUMN_PURPOSES = {
  enrolled_date: ['建档日期', 'Date of enrolment'],
  died_date: ['死亡日期', 'Date of death'],
  moved_away_date: ['迁出日期', 'Date of moving away'],
  lost_date: ['失访日期', 'Date of being lost'],
  declined_date: ['拒访日期', 'Date of declining'],
  is_died: ['是否死亡', 'Has died'],
  is_moved_away: ['是否迁出', 'Has moved away'],
  is_lost: ['是否失访', 'Is lost'],
  care_status: ['转归', 'Outcome of care'],
  care_end_date: ['终止管理日期', 'Date that care ended'],
  deleted: ['是否删除', 'Row is deleted'],
  township: ['乡镇', 'Township'],
  village: ['村', 'Village'],
  remark: ['备注（可含死亡、迁出、失访）', 'Remark, which may tell of a death or a move'],
  measure: ['指标名称或代码', 'Name or code of a measure'],
  value: ['指标的数值', 'Value of a measure'],
  unit: ['指标的单位', 'Unit of a measure'],
};

/** @param {string} name */
export const anyField = (name) =>
  session.datasets.flatMap(({fields}) => fields).find((field) => field.name === name);

/** What an import's rows are taken for. @param {Row} job @returns {string} */
export function itemOf(job) {
  const [first, ...others] = new Set(job.preview?.map((/** @type {Row} */ row) => row.record.item));
  const previewed = others.length ? undefined : first;
  return (
    job.settings?.item ?? job.remembered?.[0]?.mapping.constants.item ?? previewed ?? DEFAULT_ITEM
  );
}

/** @param {string} name a field's, or that of a part of one, as in `medications[2].dose` */
export function fieldText(name, item = DEFAULT_ITEM) {
  if (name === 'extra') return t('仅保留原文', 'Keep as text only');
  const [, own, rest] = /^(\w*)(.*)$/s.exec(name) ?? [];
  const field = fieldOf(item, own) ?? anyField(own);
  return field ? label(field) + rest : say(COLUMN_PURPOSES, name);
}
