#include "query/stats/grade.h"

const char *const grade_names[GRADE_COUNT][LABELS_COUNT] = {
    {"normal", "正常血压", "Normal"},    {"high_normal", "正常高值", "High normal"},
    {"grade_1", "1级高血压", "Grade 1"}, {"grade_2", "2级高血压", "Grade 2"},
    {"grade_3", "3级高血压", "Grade 3"},
};
