# Fits a rule within a budget and exports it, again whenever the table changes.
#
#     cmake -S examples/cmake -B build && cmake --build build && build/check
#
# Once firmware has shipped, keep its rule.json and pass -DSHIPPED=that/rule.json. Later exports then
# keep its positions, scales and codes, or the build stops.

cmake_minimum_required(VERSION 3.16)
project(rule_example C)

find_program(RULEC rulec REQUIRED)
set(TABLE "${CMAKE_CURRENT_SOURCE_DIR}/../wine.csv" CACHE FILEPATH "The table to fit")
set(SHIPPED "" CACHE FILEPATH "The model whose export has shipped, if any")
set(BUDGET --cpu cortex-m0 --max-bytes 512 CACHE STRING "Options of rulec fit")

add_custom_command(
    OUTPUT rule.json
    COMMAND "${RULEC}" fit "${TABLE}" ${BUDGET} -o rule.json
    DEPENDS "${TABLE}"
    VERBATIM)

if(SHIPPED)
    set(LIKE --like "${SHIPPED}")
endif()
add_custom_command(
    OUTPUT rule.c rule.h rule_test.c
    COMMAND "${RULEC}" export rule.json -o rule --type int32 --self-test ${LIKE}
    DEPENDS rule.json ${SHIPPED}
    VERBATIM)

add_library(rule rule.c rule_test.c)
target_include_directories(rule PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_features(rule PUBLIC c_std_99)

add_executable(check main.c)
target_link_libraries(check rule)
