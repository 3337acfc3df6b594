#include <stdio.h>

#include "rule.h"

int rule_self_test(void);

int main(void)
{
    const int failures = rule_self_test();
    printf("Model %s: %d failures.\n", RULE_MODEL_CHECKSUM, failures);
    return failures;
}
