/* Classifies one wine with an exported rule. From the top of the repository:
 *
 *     rulec fit examples/wine.csv --export wine
 *     cc -I. examples/classify_wine.c wine.c -lm -o wine.out && ./wine.out
 */
#include <stdio.h>

#include "wine.h"

int main(void)
{
    /* The first row of wine.csv, which is of cultivar 1. */
    const double x[WINE_N_FEATURES] = {14.23, 1.71, 2.43, 15.6, 127,  2.8, 3.06,
                                       0.28,  2.29, 5.64, 1.04, 3.92, 1065};
    printf("cultivar %s\n", wine_label(wine_predict(x)));
    return 0;
}
